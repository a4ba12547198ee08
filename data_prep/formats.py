"""What a file's name says about it, and which files make up a scan."""

import re
from pathlib import Path

from data_prep.errors import InputError
from data_prep.settings import Kind

NIFTI_SUFFIXES = (".nii.gz", ".nii", ".hdr")
NRRD_SUFFIXES = (".nrrd", ".nhdr")
META_SUFFIXES = (".mha", ".mhd")
DICOM_SUFFIXES = (".dcm",)
IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".tif", ".tiff", ".bmp", ".webp")
KNOWN_SUFFIXES = (*NIFTI_SUFFIXES, *NRRD_SUFFIXES, *META_SUFFIXES, *DICOM_SUFFIXES, *IMAGE_SUFFIXES)


def suffix_of(path: Path) -> str:
    """The known ending of a name, in lower case; empty if it has none."""
    return next((suffix for suffix in KNOWN_SUFFIXES if path.name.lower().endswith(suffix)), "")


def stem_of(path: Path) -> str:
    return path.name[: len(path.name) - len(suffix_of(path))] or path.name


def kind_of(path: Path) -> Kind | None:
    """A folder is a DICOM series."""
    if path.is_dir():
        return "volume"
    if suffix := suffix_of(path):
        return "image" if suffix in IMAGE_SUFFIXES else "volume"
    return None


def is_dicom(path: Path) -> bool:
    """Scanners often give slices no ending, so those are told by their preamble."""
    if path.name.startswith((".", "DICOMDIR")) or not path.is_file() or suffix_of(path) not in ("", *DICOM_SUFFIXES):
        return False
    with path.open("rb") as file:
        return bool(suffix_of(path)) or file.read(132)[128:] == b"DICM"


def text_header(path: Path) -> bytes:
    """The start of an NRRD or MetaImage file."""
    with path.open("rb") as file:
        return file.read(2**16)


def files_of(path: Path) -> list[Path]:
    """Every file that a scan's pixels depend on."""
    if path.is_dir():
        return sorted(file for file in path.iterdir() if file.is_file())
    suffix = suffix_of(path)
    if suffix == ".hdr":
        return [path, path.with_suffix(".IMG" if path.suffix.isupper() else ".img")]
    if suffix in (*NRRD_SUFFIXES, *META_SUFFIXES):
        named = re.search(rb"(?im)^(?:data ?file:|ElementDataFile *=) *(.+?)\s*$", text_header(path))
        if named and named[1].upper() != b"LOCAL":
            data_file = path.parent / named[1].decode(errors="surrogateescape")
            if not data_file.is_file():
                raise InputError(f"its data file {data_file.name!r} is missing, or is a list of files")
            return [path, data_file]
    return [path]
