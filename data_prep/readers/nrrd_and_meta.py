"""NRRD and MetaImage, which both begin with a text header that may name a second file for the voxels."""

import re
from pathlib import Path

import numpy as np

from data_prep.errors import InputError
from data_prep.readers.itk import open_with_itk
from data_prep.readers.volume import OpenVolume

NRRD_ORIENTATION = rb"(?im)^space: *(left|right|[LR][AP]S)"
NRRD_DIRECTIONS = rb"(?im)^space ?directions:"
NRRD_THIRD_AXIS_IS_TIME = rb"(?im)^kinds:(?=.*\btime\b)( +\S+){3} *\r?$"
META_ORIENTATION = rb"(?m)^(TransformMatrix|Orientation|Rotation) *="
DATA_FILE = rb"(?im)^(?:data ?file:|ElementDataFile *=) *(.+?)\s*$"
UNITS = rb"(?im)^(?:(?:space ?)?units:|DistanceUnits *=)(?!=)(.*)$"
MILLIMETRES = {
    **dict.fromkeys(("m", "metre"), 1000.0),
    **dict.fromkeys(("cm", "centimetre"), 10.0),
    **dict.fromkeys(("mm", "millimetre", "?", "pixel", "pixels"), 1.0),
    **dict.fromkeys(("um", "\N{MICRO SIGN}m", "\N{GREEK SMALL LETTER MU}m", "micron", "microns", "micrometre"), 1e-3),
    **dict.fromkeys(("nm", "nanometre"), 1e-6),
}


def open_nrrd(path: Path) -> OpenVolume:
    if _in_header(NRRD_THIRD_AXIS_IS_TIME, path):
        raise InputError("it is a time series of slices; save one 3D volume")
    oriented = bool(_in_header(NRRD_ORIENTATION, path) and _in_header(NRRD_DIRECTIONS, path))
    return open_with_itk(with_data_file(path), "NrrdImageIO", oriented=oriented, millimetres=_millimetres(path))


def open_meta_image(path: Path) -> OpenVolume:
    oriented = bool(_in_header(META_ORIENTATION, path))
    return open_with_itk(with_data_file(path), "MetaImageIO", oriented=oriented, millimetres=_millimetres(path))


def _millimetres(path: Path) -> np.ndarray:
    """In one unit of the header's lengths, along each axis of its space."""
    stated = _in_header(UNITS, path)
    units = stated[1].decode(errors="replace").lower().replace('"', " ").split()[:3] if stated else []
    names = [re.sub(r"met(er|re)s?$", "metre", unit) for unit in units]
    if unknown := [unit for unit, name in zip(units, names, strict=True) if name not in MILLIMETRES]:
        raise InputError(f"its lengths are in {unknown[0]!r}, which is no known unit of length; save them in mm")
    return np.resize([MILLIMETRES[name] for name in names] or [1.0], 3)


def with_data_file(path: Path) -> list[Path]:
    """The file, and the one that its header names for the voxels, if it names one."""
    named = _in_header(DATA_FILE, path)
    if not named or named[1].upper() == b"LOCAL":
        return [path]
    data_file = path.parent / named[1].decode(errors="surrogateescape")
    if not data_file.is_file():
        raise InputError(f"its data file {data_file.name!r} is missing, or is a list of files")
    return [path, data_file]


def _in_header(pattern: bytes, path: Path) -> re.Match[bytes] | None:
    with path.open("rb") as file:
        return re.search(pattern, file.read(2**16))
