"""NRRD and MetaImage, which both begin with a text header that may name a second file for the voxels."""

import re
from pathlib import Path

from data_prep.errors import InputError
from data_prep.memory_budget import Reserve
from data_prep.readers.itk import read_file, using_itk
from data_prep.readers.volume import Volume

NRRD_ORIENTATION = rb"(?im)^space: *(left|right|[LR][AP]S)"
META_ORIENTATION = rb"(?m)^(TransformMatrix|Orientation|Rotation) *="
DATA_FILE = rb"(?im)^(?:data ?file:|ElementDataFile *=) *(.+?)\s*$"


def read_nrrd(path: Path, reserve: Reserve) -> Volume:
    with using_itk():
        return read_file(path, reserve, lambda file: bool(_in_header(NRRD_ORIENTATION, file)))


def read_meta_image(path: Path, reserve: Reserve) -> Volume:
    with using_itk():
        return read_file(path, reserve, lambda file: bool(_in_header(META_ORIENTATION, file)))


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
