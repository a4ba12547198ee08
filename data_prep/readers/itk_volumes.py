"""DICOM, NRRD and MetaImage, through SimpleITK."""

import re
import threading
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from data_prep.errors import InputError
from data_prep.formats import META_SUFFIXES, NRRD_SUFFIXES, is_dicom, suffix_of, text_header
from data_prep.memory_budget import Reserve
from data_prep.readers.volumes import NO_ORIENTATION, Volume, check_shape, peak_bytes

LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])
POSITION, ORIENTATION, DESCRIPTION = "0020|0032", "0020|0037", "0008|103e"
# A slice may lie this share of the usual step away from its place on a regular grid.
STEP_TOLERANCE = 0.1

# The NRRD and DICOM libraries inside ITK keep global state.
_one_reader = threading.Lock()


def read_with_itk(path: Path, reserve: Reserve) -> Volume:
    with _one_reader:
        warned = sitk.ProcessObject.GetGlobalWarningDisplay()
        threads = sitk.ProcessObject.GetGlobalDefaultNumberOfThreads()
        sitk.ProcessObject.SetGlobalWarningDisplay(False)
        sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(1)
        try:
            return _read_series(path, reserve) if path.is_dir() else _read_file(path, reserve)
        except RuntimeError as error:  # SimpleITK's one type for every fault
            if re.search("bad_alloc|Failed to allocate", str(error)):
                raise MemoryError from error
            raise
        finally:
            sitk.ProcessObject.SetGlobalWarningDisplay(warned)
            sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(threads)


def _header(path: Path | str) -> sitk.ImageFileReader:
    reader = sitk.ImageFileReader()
    reader.SetFileName(str(path))
    reader.ReadImageInformation()
    if reader.GetNumberOfComponents() > 1:
        raise InputError(f"it is a time series or has {reader.GetNumberOfComponents()} channels; save one 3D volume")
    return reader


def _tag(header: sitk.ImageFileReader, tag: str) -> str:
    return header.GetMetaData(tag).strip() if header.HasMetaDataKey(tag) else ""


def _lps_affine(header: sitk.ImageFileReader) -> np.ndarray:
    axes = header.GetDimension()
    affine = np.eye(4)
    affine[:3, :3] = (np.reshape(header.GetDirection(), (axes, axes)) * header.GetSpacing())[:3, :3]
    affine[:3, 3] = header.GetOrigin()[:3]
    return affine


def _voxel_bytes(header: sitk.ImageFileReader) -> int:
    return sitk.Image([1, 1], header.GetPixelID()).GetSizeOfPixelComponent()


def _read_file(path: Path, reserve: Reserve) -> Volume:
    header = _header(path)
    check_shape(header.GetSize())
    reserve(peak_bytes(header.GetSize(), _voxel_bytes(header)))
    voxels = sitk.GetArrayFromImage(header.Execute()).T.reshape(header.GetSize()[:3])
    # ITK makes up an orientation where the file has none.
    if suffix_of(path) in NRRD_SUFFIXES:
        oriented = bool(re.search(rb"(?im)^space: *(left|right|[LR][AP]S)", text_header(path)))
    elif suffix_of(path) in META_SUFFIXES:
        oriented = bool(re.search(rb"(?m)^(TransformMatrix|Orientation|Rotation) *=", text_header(path)))
    else:
        with path.open("rb") as file:  # a multi-frame file nests the tag, where ITK does not list it
            oriented = b"\x20\x00\x37\x00" in file.read(2**22)
    if not oriented:
        return Volume(voxels, np.diag([*header.GetSpacing()[:3], 1.0]), NO_ORIENTATION)
    return Volume(voxels, LPS_TO_RAS @ _lps_affine(header))


def _read_series(folder: Path, reserve: Reserve) -> Volume:
    uids = sorted(sitk.ImageSeriesReader.GetGDCMSeriesIDs(str(folder)))
    series = {uid: sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(folder), uid) for uid in uids}
    if not series:
        raise InputError("the folder holds no DICOM slices; name the folder that holds the slices themselves")
    if len(series) > 1:
        named = [
            f"{_tag(_header(files[0]), DESCRIPTION)!r} ({uid}, {len(files)} files)" for uid, files in series.items()
        ]
        raise InputError(f"the folder holds {len(series)} series: {', '.join(named)}; give each its own folder")
    (files,) = series.values()
    # ITK passes over a damaged slice, which leaves no gap if it is the first or the last.
    if skipped := {file.name for file in folder.iterdir() if is_dicom(file)} - {Path(file).name for file in files}:
        raise InputError(f"the DICOM files {sorted(skipped)[:10]} are truncated or hold no image; mend or remove them")
    if len(files) == 1:
        return _read_file(Path(files[0]), reserve)

    slices = [_header(file) for file in files]
    shape = (*slices[0].GetSize()[:2], len(slices), slices[0].GetSize()[2])
    check_shape(shape)
    if not all(_tag(header, POSITION) and _tag(header, ORIENTATION) for header in slices):
        raise InputError("its slices give no position or orientation, so they cannot be stacked")
    affine = _lps_affine(slices[0])
    if any(
        header.GetSize() != slices[0].GetSize() or not np.allclose(_lps_affine(header)[:, :2], affine[:, :2], atol=1e-3)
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
