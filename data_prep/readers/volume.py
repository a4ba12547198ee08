"""What a reader of volumes returns, and the limits that it keeps."""

import hashlib
import math
from dataclasses import dataclass

import numpy as np

from data_prep.errors import InputError

MOST_VOXELS = 2**29
NO_ORIENTATION = "its header gives no orientation"


@dataclass(frozen=True)
class Volume:
    voxels: np.ndarray
    affine: np.ndarray  # from voxel indices to RAS mm
    uncertain_sides: str | None = None  # why left and right cannot be trusted

    @property
    def spacing(self) -> np.ndarray:
        return np.linalg.norm(self.affine[:3, :3], axis=0)

    def places(self, indices: np.ndarray) -> np.ndarray:
        """In mm, for voxel indices along the last axis."""
        return indices @ self.affine[:3, :3].T + self.affine[:3, 3]

    def content_hash(self) -> str:
        """The same for these voxels in any file format, number type or axis order."""
        digest = hashlib.sha256(str(self.voxels.shape).encode())
        digest.update(np.ascontiguousarray(self.voxels.T).data)
        return digest.hexdigest()


def check_shape(shape: tuple[int, ...]) -> None:
    """Refuse from the header alone, before any memory is claimed."""
    written = " x ".join(map(str, shape))
    if math.prod(shape[3:]) > 1:
        raise InputError(f"it is a time series or has several channels ({written}); save the one 3D volume to use")
    if len(shape) < 3 or min(shape[:3]) < 2:
        raise InputError(f"it is a single slice ({written}), not a volume; for DICOM, name the series' folder")
    if math.prod(shape) > MOST_VOXELS:
        raise InputError(f"its header claims {written} voxels; the limit is {MOST_VOXELS:,} in all")


def peak_bytes(shape: tuple[int, ...], decoded_bytes: int) -> int:
    """To read and crop a volume: two copies of the decoded voxels, or one and its float32 copy, or two of those."""
    return math.prod(shape) * (max(2 * decoded_bytes, decoded_bytes + 4, 8) + 1)
