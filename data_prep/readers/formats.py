"""The list of file formats, and which of them a path holds.

A reader takes a path and checks its header. It returns an `OpenVolume`, in the file's own axis order, or an
`OpenPicture`. Their `decode` calls `reserve` before it reads the pixels.
A reader refuses a file with an InputError that gives the cause but not the path; any other error means a damaged file.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from data_prep.errors import InputError
from data_prep.readers.dicom.files import SUFFIXES as DICOM_SUFFIXES
from data_prep.readers.dicom.files import is_dicom, kind_of_file
from data_prep.readers.dicom.files import is_series as is_series
from data_prep.readers.dicom.stills import open_dicom_still
from data_prep.readers.dicom.volumes import open_dicom_volume
from data_prep.readers.nifti import header_and_voxels, open_nifti, with_sidecar
from data_prep.readers.nrrd_and_meta import open_meta_image, open_nrrd, with_data_file
from data_prep.readers.picture import OpenPicture
from data_prep.readers.pictures import open_picture
from data_prep.readers.volume import OpenVolume
from data_prep.settings import Kind


@dataclass(frozen=True)
class Format:
    suffixes: tuple[str, ...]  # in lower case
    open_volume: Callable[[Path], OpenVolume] | None = None
    open_picture: Callable[[Path], OpenPicture] | None = None
    files: Callable[[Path], list[Path]] | None = None  # lists a scan's files, where it may have more than one


DICOM = Format(DICOM_SUFFIXES, open_dicom_volume, open_dicom_still)
FORMATS = (
    Format((".nii.gz", ".nii"), open_nifti, files=with_sidecar),
    Format((".hdr",), open_nifti, files=header_and_voxels),
    Format((".nrrd", ".nhdr"), open_nrrd, files=with_data_file),
    Format((".mha", ".mhd"), open_meta_image, files=with_data_file),
    DICOM,
    Format((".jpg", ".jpeg", ".png", ".tif", ".tiff", ".bmp", ".webp"), open_picture=open_picture),
)
_BY_SUFFIX = {suffix: known for known in FORMATS for suffix in known.suffixes}
KNOWN_SUFFIXES = tuple(_BY_SUFFIX)


def suffix_of(path: Path) -> str:
    """The known ending of a name, in lower case; empty if it has none."""
    return next((suffix for suffix in KNOWN_SUFFIXES if path.name.lower().endswith(suffix)), "")


def stem_of(path: Path) -> str:
    return path.name[: len(path.name) - len(suffix_of(path))] or path.name


def kind_of(path: Path) -> Kind | None:
    """Only a DICOM file is opened to tell."""
    known = _format_of(path)
    if known is DICOM and path.is_file():
        return kind_of_file(path)
    return "volume" if known.open_volume else "image" if known.open_picture else None


def files_of(path: Path) -> list[Path]:
    """Every file that a scan's sample depends on."""
    if path.is_dir():
        return sorted(file for file in path.iterdir() if file.is_file())
    known = _BY_SUFFIX.get(suffix_of(path))
    return known.files(path) if known and known.files else [path]


def open_as_volume(path: Path) -> OpenVolume:
    """A file with no known ending, as a template may be, is tried as DICOM."""
    known = _format_of(path)
    if known.suffixes and not known.open_volume:
        raise InputError("it is a 2D image, not a volume")
    return (known.open_volume or open_dicom_volume)(path)


def open_as_picture(path: Path) -> OpenPicture:
    """A file with no known ending, as a mask may be, is tried as a picture."""
    known = _format_of(path)
    if path.is_dir() or (known.suffixes and not known.open_picture):
        raise InputError("it is a volume, not a 2D image")
    return (known.open_picture or open_picture)(path)


def _format_of(path: Path) -> Format:
    """A folder is a DICOM series."""
    if path.is_dir():
        return DICOM
    if suffix := suffix_of(path):
        return _BY_SUFFIX[suffix]
    with suppress(OSError):
        if is_dicom(path):
            return DICOM
    return Format(())
