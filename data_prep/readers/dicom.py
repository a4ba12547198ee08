"""DICOM volumes, through SimpleITK: a folder of slices, or one file of many frames."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from data_prep.errors import InputError
from data_prep.memory_budget import Reserve
from data_prep.readers.itk import LPS_TO_RAS, lps_affine, read_file, read_header, using_itk
from data_prep.readers.volume import Volume, check_shape, peak_bytes

if TYPE_CHECKING:
    from SimpleITK import ImageFileReader

POSITION, ORIENTATION, DESCRIPTION = "0020|0032", "0020|0037", "0008|103e"
# A slice may lie this share of the usual step away from its place on a regular grid.
STEP_TOLERANCE = 0.1


def read_dicom(path: Path, reserve: Reserve, *, is_slice: Callable[[Path], bool]) -> Volume:
    """`is_slice` tells which files of a folder must be part of its series."""
    with using_itk():
        return _read_series(path, reserve, is_slice) if path.is_dir() else read_file(path, reserve, _is_oriented)


def has_preamble(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(132)[128:] == b"DICM"


def _is_oriented(path: Path) -> bool:
    with path.open("rb") as file:  # a multi-frame file nests the tag, where ITK does not list it
        return b"\x20\x00\x37\x00" in file.read(2**22)


def _tag(header: "ImageFileReader", tag: str) -> str:
    return header.GetMetaData(tag).strip() if header.HasMetaDataKey(tag) else ""


def _read_series(folder: Path, reserve: Reserve, is_slice: Callable[[Path], bool]) -> Volume:
    import SimpleITK as sitk

    uids = sorted(sitk.ImageSeriesReader.GetGDCMSeriesIDs(str(folder)))
    series = {uid: sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(folder), uid) for uid in uids}
    if not series:
        raise InputError("the folder holds no DICOM slices; name the folder that holds the slices themselves")
    if len(series) > 1:
        named = [
            f"{_tag(read_header(files[0]), DESCRIPTION)!r} ({uid}, {len(files)} files)" for uid, files in series.items()
        ]
        raise InputError(f"the folder holds {len(series)} series: {', '.join(named)}; give each its own folder")
    (files,) = series.values()
    # ITK passes over a damaged slice, which leaves no gap if it is the first or the last.
    if skipped := {file.name for file in folder.iterdir() if is_slice(file)} - {Path(file).name for file in files}:
        raise InputError(f"the DICOM files {sorted(skipped)[:10]} are truncated or hold no image; mend or remove them")
    if len(files) == 1:
        return read_file(Path(files[0]), reserve, _is_oriented)

    slices = [read_header(file) for file in files]
    shape = (*slices[0].GetSize()[:2], len(slices), slices[0].GetSize()[2])
    check_shape(shape)
    if not all(_tag(header, POSITION) and _tag(header, ORIENTATION) for header in slices):
        raise InputError("its slices give no position or orientation, so they cannot be stacked")
    affine = lps_affine(slices[0])
    if any(
        header.GetSize() != slices[0].GetSize() or not np.allclose(lps_affine(header)[:, :2], affine[:, :2], atol=1e-3)
        for header in slices
    ):
        raise InputError("its slices differ in size or orientation; remove the localisers")
    normal = np.cross(affine[:3, 0], affine[:3, 1])
    slices.sort(key=lambda header: np.dot(header.GetOrigin(), normal))
    positions = np.array([header.GetOrigin() for header in slices])
    _check_steps(positions, [Path(header.GetFileName()).name for header in slices])
    # Taken from the positions, so that a tilted gantry becomes a shear.
    affine[:3, 2], affine[:3, 3] = (positions[-1] - positions[0]) / (len(slices) - 1), positions[0]
    reserve(peak_bytes(shape, 4))
    # Filled in place: the memory of many small slices would stay with the process once they were freed.
    voxels = np.empty(shape[:3], np.float32, order="F")
    for number, header in enumerate(slices):
        voxels[..., number] = sitk.GetArrayFromImage(header.Execute())[0].T
    return Volume(voxels, LPS_TO_RAS @ affine)


def _check_steps(positions: np.ndarray, names: list[str]) -> None:
    steps = np.linalg.norm(np.diff(positions, axis=0), axis=1)
    if steps.min() < 1e-3:
        at = int(steps.argmin())
        raise InputError(f"{names[at]} and {names[at + 1]} share a position: a time series, several echoes or a copy")
    usual = np.quantile(steps, 0.5, method="lower")
    at = int(np.abs(steps - usual).argmax())
    if abs(steps[at] - usual) > STEP_TOLERANCE * usual:
        raise InputError(
            f"there is a gap of {steps[at]:.3g} mm between {names[at]} and {names[at + 1]}, "
            f"where other slices are {usual:.3g} mm apart; a slice is missing or damaged"
        )
