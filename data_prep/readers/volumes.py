"""Reading a volume of any format into one frame: axes as near as can be to right, anterior, superior."""

import hashlib
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from data_prep.errors import InputError
from data_prep.files import whole_file
from data_prep.formats import NIFTI_SUFFIXES, suffix_of
from data_prep.memory_budget import Reserve, reserve_nothing

MOST_VOXELS = 2**29
NO_ORIENTATION = "its header gives no orientation"


@dataclass(frozen=True)
class Volume:
    voxels: np.ndarray
    affine: np.ndarray  # from voxel indices to RAS mm
    doubt: str | None = None  # why left and right cannot be trusted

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


def read_volume(path: Path, *, sides_matter: bool = False, reserve: Reserve = reserve_nothing) -> Volume:
    """Finite float32 voxels that are not all equal, or an InputError that gives the cause but not the path."""
    try:
        if suffix_of(path) in NIFTI_SUFFIXES and not path.is_dir():
            stored = _read_nifti(path, reserve)
        else:
            from data_prep.readers.itk_volumes import read_with_itk

            stored = read_with_itk(path, reserve)
    except (InputError, MemoryError):
        raise
    except Exception as error:  # the decoders raise many types, and each means an unreadable file
        cause = (str(error).strip() or type(error).__name__).splitlines()[-1].strip()
        raise InputError(f"it cannot be read, and may be truncated or damaged ({cause})") from error
    if stored.doubt and sides_matter:
        raise InputError(f"{stored.doubt}, so left and right are uncertain; convert it again from the scanner's files")
    return _in_ras_order(stored)


def write_nifti(volume: Volume, path: Path, *, exact: bool = False) -> None:
    """`exact` writes NIfTI-2, which keeps the affine's every digit but opens in fewer viewers."""
    import nibabel

    image = (nibabel.Nifti2Image if exact else nibabel.Nifti1Image)(volume.voxels, volume.affine)
    image.header.set_xyzt_units("mm")
    with whole_file(path) as scratch, nibabel.openers.Opener(str(scratch), "wb") as file:
        image.to_stream(file.fobj)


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


def _read_nifti(path: Path, reserve: Reserve) -> Volume:
    import nibabel

    image: Any = nibabel.load(path, mmap=False)
    check_shape(image.shape)
    if image.get_data_dtype().kind not in "iuf":
        raise InputError("its voxels are colours or complex numbers; save one real value a voxel")
    scaled = (image.dataobj.slope, image.dataobj.inter) != (1, 0)  # such voxels are decoded as float64
    reserve(peak_bytes(image.shape, 8 if scaled else image.get_data_dtype().itemsize))
    voxels = np.asarray(image.dataobj).reshape(image.shape[:3])
    header = image.header
    if not isinstance(header, nibabel.Nifti1Header) or not (header["sform_code"] or header["qform_code"]):
        return Volume(voxels, np.diag([*header.get_zooms()[:3], 1.0]), NO_ORIENTATION)
    millimetres = {1: 1000.0, 3: 0.001}.get(int(header["xyzt_units"]) % 8, 1.0)  # the codes of metres and microns
    affine = np.diag([millimetres] * 3 + [1.0]) @ image.affine
    if header["qform_code"] and np.linalg.det(header.get_qform()) * np.linalg.det(affine) < 0:
        return Volume(voxels, affine, "its qform and sform disagree on handedness")
    return Volume(voxels, affine)


def _in_ras_order(stored: Volume) -> Volume:
    from nibabel import orientations

    if not np.isfinite(stored.affine).all() or np.linalg.matrix_rank(stored.affine[:3, :3]) < 3:
        raise InputError("its header's voxel size or orientation is zero or not a number")
    order = orientations.io_orientation(stored.affine)
    affine = stored.affine @ orientations.inv_ornt_aff(order, stored.voxels.shape)
    with np.errstate(over="ignore"):
        # Adding zero turns -0.0 into 0.0, which hashes differently.
        voxels = np.add(orientations.apply_orientation(stored.voxels, order), 0, dtype=np.float32, order="F")
    if not (finite := np.isfinite(voxels)).all():
        if not finite.any():
            raise InputError("none of its voxels is a number")
        lowest = voxels.min(where=finite, initial=np.inf)
        np.copyto(voxels, lowest, where=np.logical_not(finite, out=finite))  # in place, to stay within `peak_bytes`
    if voxels.min() == voxels.max():
        raise InputError(f"it is constant: every voxel is {voxels.min():g}")
    return Volume(voxels, affine, stored.doubt)
