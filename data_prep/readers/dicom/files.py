"""Telling DICOM images from whatever else a scanner exports beside them."""

import re
import warnings
from collections import defaultdict
from pathlib import Path
from typing import TYPE_CHECKING

from data_prep.errors import InputError
from data_prep.settings import Kind

if TYPE_CHECKING:
    from pydicom import Dataset

SUFFIXES = (".dcm",)
PIXEL_KEYWORDS = ("PixelData", "FloatPixelData", "DoubleFloatPixelData")
TIME_VECTORS = {0x00181063, 0x00181065, 0x00540030, 0x00540070, 0x00540100}  # of cine loops and nuclear medicine
LAST_TAG_OF_KIND = 0x00280011  # Columns
MOST_LISTED = 10

# pydicom remarks on every breach of the standard, and real exports are full of harmless ones.
warnings.filterwarnings("ignore", module=r"pydicom\.")


def is_dicom(path: Path) -> bool:
    """Scanners often give files no ending, so those are told by how they begin."""
    if path.name.upper().startswith((".", "DICOMDIR")) or not path.is_file():
        return False
    if path.name.lower().endswith(SUFFIXES):
        return True
    with path.open("rb") as file:
        start = file.read(512)
    return start[128:132] == b"DICM" or (start.startswith((b"\2\0", b"\x08\0")) and b"1.2.840.10008." in start)


def read_dataset(path: Path) -> "Dataset":
    """Its pixels and other long values stay on disk until they are used."""
    import pydicom

    return pydicom.dcmread(path, defer_size=1024, force=True)


def has_pixels(dataset: "Dataset") -> bool:
    return any(keyword in dataset for keyword in PIXEL_KEYWORDS)


def frame_count(dataset: "Dataset") -> int:
    return int(dataset.get("NumberOfFrames") or 1)


def frames_are_times(dataset: "Dataset") -> bool:
    if frame_count(dataset) == 1 or "PerFrameFunctionalGroupsSequence" in dataset:
        return False
    pointers = dataset.get("FrameIncrementPointer") or []
    if pointers := {pointers} if isinstance(pointers, int) else set(pointers):
        return bool(pointers & TIME_VECTORS)
    return any(keyword in dataset for keyword in ("FrameTime", "FrameTimeVector", "CineRate"))


def kind_of_file(path: Path) -> Kind | None:
    """None for a file that holds no image. A film counts as an image, whose reader then says why it is refused."""
    dataset = _beginning(path)
    if _is_side_file(dataset) and "Rows" not in dataset:
        return None
    is_film = frames_are_times(dataset) and dataset.get("Modality") not in ("CT", "MR", "PT")
    return "image" if frame_count(dataset) == 1 or is_film else "volume"


def is_series(folder: Path) -> bool:
    """Whether its files are slices of a volume, rather than stills or whole volumes."""
    seen = set()
    for dataset in map(_beginning, filter(is_dicom, sorted(folder.iterdir()))):
        if "ImagePositionPatient" in dataset and frame_count(dataset) == 1:
            if (series := dataset.get("SeriesInstanceUID")) in seen:
                return True
            seen.add(series)
    return False


def images_of(path: Path) -> dict[Path, "Dataset"]:
    """A file, or the files of the one series in a folder."""
    files = sorted(filter(is_dicom, path.iterdir())) if path.is_dir() else [path]
    images, damaged = {}, []
    for file in files:
        try:
            dataset = read_dataset(file)
        except MemoryError:
            raise
        except Exception:  # pydicom raises many types
            damaged.append(file)
            continue
        if has_pixels(dataset):
            images[file] = dataset
        elif not _is_side_file(dataset):
            damaged.append(file)
    if not path.is_dir():
        if not images:
            raise InputError("it holds no image: it is truncated, or is an index, a report or raw data")
        return images
    # A damaged slice must not be passed over: the first or the last would leave no gap.
    if damaged := damaged + _stubs_among(path, set(files), set(images)):
        names = [file.name for file in damaged[:MOST_LISTED]]
        raise InputError(f"the DICOM files {names} are truncated or hold no image; mend or remove them")
    if not images:
        raise InputError("the folder holds no DICOM slices; name the folder that holds the slices themselves")
    images = {file: dataset for file, dataset in images.items() if not _is_guide(dataset)} or images
    _check_one_series(list(images.values()))
    return images


def _beginning(path: Path) -> "Dataset":
    """Empty if it cannot be read: the reader will say why."""
    from pydicom import Dataset
    from pydicom.filereader import read_partial

    try:
        with path.open("rb") as file:
            dataset = read_partial(file, lambda tag, *_: tag > LAST_TAG_OF_KIND, force=True)
        frames_are_times(dataset)  # values are parsed on first use
    except Exception:
        return Dataset()
    return dataset


def _is_side_file(dataset: "Dataset") -> bool:
    """An index, raw data, a report or a viewer's state. A slice that was cut short still claims to be an image."""
    meta = getattr(dataset, "file_meta", {})
    kind = meta.get("MediaStorageSOPClassUID") if "TransferSyntaxUID" in meta else None
    kind = kind or (dataset.get("SOPClassUID") if "SOPInstanceUID" in dataset else None)
    return kind is not None and kind != "" and "Image Storage" not in kind.name


def _stubs_among(folder: Path, dicom_files: set[Path], images: set[Path]) -> list[Path]:
    """Files too short to be told as DICOM, but named like the slices."""
    patterns = {re.sub(r"\d+", "0", file.name) for file in images}
    others = (file for file in folder.iterdir() if file not in dicom_files and file.is_file())
    return sorted(file for file in others if re.sub(r"\d+", "0", file.name) in patterns)


def _is_guide(dataset: "Dataset") -> bool:
    """A localiser, or a screenshot such as a dose report."""
    is_screenshot = getattr(dataset.get("SOPClassUID"), "name", "") == "Secondary Capture Image Storage"
    return "LOCALIZER" in (dataset.get("ImageType") or ()) or (is_screenshot and "ImagePositionPatient" not in dataset)


def _check_one_series(datasets: list["Dataset"]) -> None:
    series = defaultdict(list)
    for dataset in datasets:
        series[dataset.get("SeriesInstanceUID") or ""].append(dataset)
    if len(series) > 1:
        named = [
            f"{members[0].get('SeriesDescription') or ''!r} ({uid}, {len(members)} files)"
            for uid, members in sorted(series.items())[:MOST_LISTED]
        ]
        raise InputError(f"the folder holds {len(series)} series: {', '.join(named)}; give each its own folder")
