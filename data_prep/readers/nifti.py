"""NIfTI and Analyze, through nibabel."""

from pathlib import Path
from typing import Any

import numpy as np

from data_prep.errors import InputError
from data_prep.files import whole_file
from data_prep.memory_budget import Reserve
from data_prep.readers.volume import NO_ORIENTATION, Volume, check_shape, peak_bytes


def read_nifti(path: Path, reserve: Reserve) -> Volume:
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


def header_and_voxels(header: Path) -> list[Path]:
    """The two files of a scan that is named by its .hdr file."""
    return [header, header.with_suffix(".IMG" if header.suffix.isupper() else ".img")]


def write_nifti(volume: Volume, path: Path, *, exact: bool = False) -> None:
    """`exact` writes NIfTI-2, which keeps the affine's every digit but opens in fewer viewers."""
    import nibabel

    image = (nibabel.Nifti2Image if exact else nibabel.Nifti1Image)(volume.voxels, volume.affine)
    image.header.set_xyzt_units("mm")
    with whole_file(path) as scratch, nibabel.openers.Opener(str(scratch), "wb") as file:
        image.to_stream(file.fobj)
