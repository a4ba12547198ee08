"""What a reader of volumes returns, and the limits that it keeps."""

import hashlib
import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from data_prep.errors import InputError
from data_prep.memory_budget import Reserve

MOST_VOXELS = 2**29
NO_ORIENTATION = "its header gives no orientation"
LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])  # DICOM and ITK count towards the left and the back


@dataclass(frozen=True)
class UnevenSlices:
    axis: int
    positions: np.ndarray  # of each slice on the even grid that the affine describes; they rise from 0 to count - 1

    def indices(self, on_grid: np.ndarray) -> np.ndarray:
        """The fractional slice numbers of places along the axis."""
        return _along_polyline(on_grid, self.positions, np.arange(len(self.positions)))

    def on_grid(self, indices: np.ndarray) -> np.ndarray:
        return _along_polyline(indices, np.arange(len(self.positions)), self.positions)


def _along_polyline(at: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """As np.interp, but the first and last pieces run on, so that what lies outside a scan stays outside."""
    piece = np.clip(np.searchsorted(x, at) - 1, 0, len(x) - 2)
    return y[piece] + (at - x[piece]) * (np.diff(y) / np.diff(x))[piece]


@dataclass(frozen=True)
class Volume:
    voxels: np.ndarray  # in real units, such as Hounsfield's, but often whole numbers: convert a part before filtering
    affine: np.ndarray  # from voxel indices to RAS mm; a tilted gantry shears it
    uncertain_sides: str | None = None  # why left and right cannot be trusted
    modality: str | None = None  # DICOM's code: CT, MR, PT, ...
    padding: tuple[float, float] | None = None  # the lowest and highest value that stand for "not scanned"
    uneven: UnevenSlices | None = None

    @property
    def spacing(self) -> np.ndarray:
        """Along an uneven axis, the mean."""
        return np.linalg.norm(self.affine[:3, :3], axis=0)

    def places(self, indices: np.ndarray) -> np.ndarray:
        """In mm, for voxel indices along the last axis."""
        if self.uneven:
            indices = np.array(indices, float)
            indices[..., self.uneven.axis] = self.uneven.on_grid(indices[..., self.uneven.axis])
        return indices @ self.affine[:3, :3].T + self.affine[:3, 3]

    def indices(self, places: np.ndarray) -> np.ndarray:
        """The inverse of `places`."""
        indices = (places - self.affine[:3, 3]) @ np.linalg.inv(self.affine[:3, :3]).T
        if self.uneven:
            indices[..., self.uneven.axis] = self.uneven.indices(indices[..., self.uneven.axis])
        return indices

    def evened(self) -> "Volume":
        """On the grid that the affine describes. That is a resampling, so samples are not cut from it."""
        if not self.uneven:
            return self
        slices = np.moveaxis(self.voxels, self.uneven.axis, 0)
        even = np.empty_like(slices, np.float32)
        for number, index in enumerate(self.uneven.indices(np.arange(len(slices)))):
            below = min(int(index), len(slices) - 2)
            even[number] = slices[below] + (index - below) * (slices[below + 1].astype(np.float32) - slices[below])
        return replace(self, voxels=np.moveaxis(even, 0, self.uneven.axis), uneven=None)

    def content_hash(self) -> str:
        """The same for these voxels in any file format, number type or axis order."""
        digest = hashlib.sha256(str(self.voxels.shape).encode())
        for plane in self.voxels.T:
            # Adding zero turns -0.0 into 0.0, which hashes differently.
            digest.update(np.add(plane, 0, dtype=np.float32, order="C").data)
        return digest.hexdigest()


@dataclass(frozen=True)
class OpenVolume:
    """A file whose header has been read and checked."""

    outline: Volume  # all but the voxels, which are `blank`
    decode: Callable[[Reserve], np.ndarray]


def blank(shape: tuple[int, ...]) -> np.ndarray:
    """Voxels that take no memory, for a shape that `check_shape` allows."""
    check_shape(shape)
    return np.broadcast_to(np.uint8(0), shape[:3])


def check_shape(shape: tuple[int, ...]) -> None:
    """Refuse from the header alone, before any memory is claimed."""
    written = " x ".join(map(str, shape))
    if math.prod(shape[3:]) > 1:
        raise InputError(f"it is a time series or has several channels ({written}); save the one 3D volume to use")
    if len(shape) < 3 or min(shape[:3]) < 2:
        raise InputError(f"it is a single slice ({written}), not a volume; for DICOM, name the series' folder")
    if math.prod(shape) > MOST_VOXELS:
        raise InputError(f"its header claims {written} voxels; the limit is {MOST_VOXELS:,} in all")
