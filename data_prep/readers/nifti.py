"""NIfTI and Analyze, through nibabel."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from isal import igzip

from data_prep.errors import InputError
from data_prep.files import whole_file
from data_prep.readers.volume import NO_ORIENTATION, OpenVolume, Volume, blank
from data_prep.readers.voxels import gather, number_type

MILLIMETRES = {1: 1000.0, 3: 0.001}  # by the header's codes for metres and microns


def open_nifti(path: Path) -> OpenVolume:
    import nibabel

    image: Any = nibabel.load(path, mmap=False)
    voxels, stored = blank(image.shape), image.dataobj
    if stored.dtype.kind not in "iuf":
        raise InputError("its voxels are colours or complex numbers; save one real value a voxel")
    likely_type = number_type(stored.dtype, [(stored.slope, stored.inter)])
    return OpenVolume(
        Volume(voxels, *_geometry(image), modality=_modality(path)),
        lambda reserve: gather(_planes(stored), voxels.shape, likely_type, reserve),
    )


def _geometry(image: Any) -> tuple[np.ndarray, str | None]:
    """Where left and right are uncertain, the axes stay as they are stored, and the reason comes second."""
    header = image.header
    as_stored = np.diag([*header.get_zooms()[:3], 1.0])
    if "sform_code" not in header:  # Analyze
        return as_stored, NO_ORIENTATION
    to_mm = np.diag([MILLIMETRES.get(int(header["xyzt_units"]) % 8, 1.0)] * 3 + [1.0])
    if not (header["sform_code"] or header["qform_code"]):
        return to_mm @ as_stored, NO_ORIENTATION
    if header["qform_code"] and np.linalg.det(header.get_qform()) * np.linalg.det(image.affine) < 0:
        return to_mm @ as_stored, "its qform and sform disagree on handedness"
    return to_mm @ image.affine, None


def _planes(stored: Any) -> Iterator[tuple[int, np.ndarray]]:
    from nibabel.arrayproxy import ArrayProxy

    compressed = stored.file_like.lower().endswith(".gz")
    # ISA-L unpacks a large scan in under half of zlib's time.
    with (igzip.open if compressed else open)(stored.file_like, "rb") as file:
        voxels = ArrayProxy(file, (stored.shape[:3], stored.dtype, stored.offset, stored.slope, stored.inter))
        for index in range(stored.shape[2]):
            yield index, voxels[:, :, index]
        file.read(1)  # gzip's checksum is compared at the end


def _sidecar(path: Path) -> Path:
    return path.with_name(re.sub(r"(?i)\.nii(\.gz)?$|$", ".json", path.name, count=1))


def _modality(path: Path) -> str | None:
    """NIfTI has no field for it, but dcm2niix and BIDS write it into a JSON file beside the scan."""
    try:
        modality = json.loads(_sidecar(path).read_bytes())["Modality"].upper()
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return None
    return {"PET": "PT", "MRI": "MR"}.get(modality, modality)


def with_sidecar(path: Path) -> list[Path]:
    return [path, _sidecar(path)] if _modality(path) else [path]


def header_and_voxels(header: Path) -> list[Path]:
    """The two files of a scan that is named by its .hdr file."""
    return [header, header.with_suffix(".IMG" if header.suffix.isupper() else ".img")]


def write_nifti(volume: Volume, path: Path, *, exact: bool = False) -> None:
    """`exact` writes NIfTI-2, which keeps the affine's every digit but opens in fewer viewers."""
    import nibabel

    volume = volume.evened()
    image = (nibabel.Nifti2Image if exact else nibabel.Nifti1Image)(volume.voxels, volume.affine)
    image.header.set_xyzt_units("mm")
    with whole_file(path) as scratch, nibabel.openers.Opener(str(scratch), "wb") as file:
        image.to_stream(file.fobj)
