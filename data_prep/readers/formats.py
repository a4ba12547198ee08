"""The list of file formats, and what a file's name says about it.

A reader takes a path and `reserve`. It checks the header, calls `reserve` once, and only then decodes the pixels.
It returns a `Volume` in the file's own axis order and number type, or an upright 8-bit RGB image.
It refuses a file with an InputError that gives the cause but not the path; any other error means a damaged file.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from PIL import Image

from data_prep.memory_budget import Reserve
from data_prep.readers.dicom import has_preamble, read_dicom
from data_prep.readers.nifti import header_and_voxels, read_nifti
from data_prep.readers.nrrd_and_meta import read_meta_image, read_nrrd, with_data_file
from data_prep.readers.pictures import read_picture
from data_prep.readers.volume import Volume
from data_prep.settings import Kind

VolumeReader = Callable[[Path, Reserve], Volume]
ImageReader = Callable[[Path, Reserve], Image.Image]


@dataclass(frozen=True)
class Format:
    suffixes: tuple[str, ...]  # in lower case
    read_volume: VolumeReader | None = None
    read_image: ImageReader | None = None
    files: Callable[[Path], list[Path]] | None = None  # lists a scan's files, where it may have more than one


def is_dicom(path: Path) -> bool:
    """Scanners often give slices no ending, so those are told by their preamble."""
    if path.name.startswith((".", "DICOMDIR")) or not path.is_file():
        return False
    return suffix in DICOM_SUFFIXES if (suffix := suffix_of(path)) else has_preamble(path)


DICOM_SUFFIXES = (".dcm",)
_read_dicom = partial(read_dicom, is_slice=is_dicom)
FORMATS = (
    Format((".nii.gz", ".nii"), read_volume=read_nifti),
    Format((".hdr",), read_volume=read_nifti, files=header_and_voxels),
    Format((".nrrd", ".nhdr"), read_volume=read_nrrd, files=with_data_file),
    Format((".mha", ".mhd"), read_volume=read_meta_image, files=with_data_file),
    Format(DICOM_SUFFIXES, read_volume=_read_dicom),
    Format((".jpg", ".jpeg", ".png", ".tif", ".tiff", ".bmp", ".webp"), read_image=read_picture),
)
_BY_SUFFIX = {suffix: known for known in FORMATS for suffix in known.suffixes}
KNOWN_SUFFIXES = tuple(_BY_SUFFIX)


def suffix_of(path: Path) -> str:
    """The known ending of a name, in lower case; empty if it has none."""
    return next((suffix for suffix in KNOWN_SUFFIXES if path.name.lower().endswith(suffix)), "")


def stem_of(path: Path) -> str:
    return path.name[: len(path.name) - len(suffix_of(path))] or path.name


def kind_of(path: Path) -> Kind | None:
    known = _format_of(path)
    return "volume" if known.read_volume else "image" if known.read_image else None


def files_of(path: Path) -> list[Path]:
    """Every file that a scan's pixels depend on."""
    if path.is_dir():
        return sorted(file for file in path.iterdir() if file.is_file())
    files = _format_of(path).files
    return files(path) if files else [path]


def volume_reader(path: Path) -> VolumeReader:
    """A file with no known ending, as a template may be, is tried as DICOM."""
    return _format_of(path).read_volume or _read_dicom


def image_reader(path: Path) -> ImageReader:
    """A file with no known ending, as a mask may be, is tried as a picture."""
    return _format_of(path).read_image or read_picture


def _format_of(path: Path) -> Format:
    """A folder is a DICOM series."""
    return _BY_SUFFIX.get(DICOM_SUFFIXES[0] if path.is_dir() else suffix_of(path), Format(()))
