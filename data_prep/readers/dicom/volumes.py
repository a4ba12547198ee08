"""A volume from a folder of slices, or from one file of many frames."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from data_prep.errors import InputError
from data_prep.readers.dicom.files import frame_count, images_of
from data_prep.readers.dicom.frames import Frame, check_one_volume, frames_of
from data_prep.readers.dicom.pixels import real_values, stored_frames, stored_range
from data_prep.readers.dicom.stack import stack_of
from data_prep.readers.volume import OpenVolume, Volume, blank, check_shape
from data_prep.readers.voxels import FLOAT, gather, number_type

if TYPE_CHECKING:
    from pydicom import Dataset

Padding = tuple[float, float]


def open_dicom_volume(path: Path) -> OpenVolume:
    images = images_of(path)
    (first_file, first), count = next(iter(images.items())), sum(map(frame_count, images.values()))
    if count == 1:
        raise InputError(
            "it is a single slice or a still, not a volume; name a series by its folder, and a still by its file"
        )
    check_shape(shape := (first.Columns, first.Rows, count))
    frames = [frame for file, dataset in images.items() for frame in frames_of(file, dataset)]
    for file, dataset in images.items():
        if not dataset.PhotometricInterpretation.startswith("MONOCHROME"):
            raise InputError(f"{file.name} is in colour; a volume needs one real value a voxel")
        if (dataset.Columns, dataset.Rows) != shape[:2]:
            raise InputError(f"{first_file.name} and {file.name} differ in size; remove the localisers")
    check_one_volume(frames)
    stack = stack_of(frames)
    # Slices that are scaled differently would each pad with another value, so all take the lowest.
    paddings = {_real_padding(frame) for frame in frames} - {None}
    padding = min(filter(None, paddings), default=None)

    def planes() -> Iterator[tuple[int, np.ndarray]]:
        places = {(frame.file, frame.index): (place, frame) for place, frame in enumerate(stack.frames)}
        for file, dataset in images.items():
            for index, stored in enumerate(stored_frames(file, dataset)):
                place, frame = places[file, index]
                values = _real(stored, frame)
                if padding and len(paddings) > 1 and (own := _stored_padding(dataset)):
                    values = np.where((own[0] <= stored) & (stored <= own[1]), padding[0], values)
                yield place, values.T

    modality = first.get("Modality") or None
    return OpenVolume(
        Volume(blank(shape), stack.affine, stack.uncertain_sides, modality, padding, stack.uneven),
        lambda reserve: gather(planes(), shape, _likely_type(frames), reserve),
    )


def _likely_type(frames: list[Frame]) -> np.dtype:
    if any("PixelData" not in frame.dataset or "ModalityLUTSequence" in frame.dataset for frame in frames):
        return FLOAT
    first = frames[0].dataset
    stored = np.dtype(f"{'ui'[first.PixelRepresentation]}{max(first.BitsAllocated // 8, 1)}")
    return number_type(stored, [frame.scaling for frame in frames])


def _real(stored: np.ndarray, frame: Frame) -> np.ndarray:
    dataset = frame.dataset
    # Hounsfield units mean the same however they are shown.
    if dataset.PhotometricInterpretation == "MONOCHROME1" and dataset.get("Modality") != "CT":
        stored = sum(stored_range(dataset)) - stored
    return real_values(stored, frame)


def _stored_padding(dataset: "Dataset") -> tuple[int, int] | None:
    stated = [dataset.get(keyword) for keyword in ("PixelPaddingValue", "PixelPaddingRangeLimit")]
    ends = [end for end in stated if isinstance(end, int)]
    if not ends or "PixelData" not in dataset:
        return None
    # Writers mix up the signed and unsigned forms of the same 16 bits.
    signed = np.array(ends).astype(np.int16 if dataset.PixelRepresentation else np.uint16)
    return int(signed.min()), int(signed.max())


def _real_padding(frame: Frame) -> Padding | None:
    if (stored := _stored_padding(frame.dataset)) is None:
        return None
    ends = _real(np.array(stored), frame).astype(FLOAT)
    return float(ends.min()), float(ends.max())
