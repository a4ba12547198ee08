"""A radiograph, an ultrasound still or any other single frame, as a viewer shows it."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from data_prep.errors import InputError
from data_prep.memory_budget import Reserve
from data_prep.readers.dicom.files import frame_count, frames_are_times, images_of
from data_prep.readers.dicom.frames import Frame, frames_of, numbers
from data_prep.readers.dicom.pixels import lookup_table, real_values, stored_frames, stored_range
from data_prep.readers.picture import PEAK_BYTES_A_PIXEL, OpenPicture, Picture, Window, finite, likely_window

if TYPE_CHECKING:
    from pydicom import Dataset

CENTIMETRES = 3  # the code of an ultrasound region's unit


def open_dicom_still(path: Path) -> OpenPicture:
    dataset = images_of(path)[path]
    if (count := frame_count(dataset)) > 1:
        what = "are times" if frames_are_times(dataset) else "are not one picture"
        raise InputError(f"its {count} frames {what}; save the one frame to use")
    (frame,) = frames_of(path, dataset)
    spacing, modality = _spacing(frame), dataset.get("Modality") or None
    sides = spacing or _pair(dataset.get("PixelAspectRatio")) or (1, 1)

    def decode(reserve: Reserve) -> Picture:
        reserve(2 * PEAK_BYTES_A_PIXEL * dataset.Rows * dataset.Columns)
        (stored,) = stored_frames(path, dataset)
        is_grey = dataset.PhotometricInterpretation.startswith("MONOCHROME")
        picture = _grey(stored, frame) if is_grey else _colour(stored, dataset)
        return replace(picture, spacing=spacing, aspect=sides[0] / sides[1], modality=modality)

    return OpenPicture((dataset.Rows, dataset.Columns), decode, spacing, modality)


def _colour(stored: np.ndarray, dataset: "Dataset") -> Picture:
    from pydicom.pixels import apply_color_lut

    if dataset.PhotometricInterpretation != "PALETTE COLOR":
        if dataset.PhotometricInterpretation.startswith(("YBR_PARTIAL", "HSV", "CMYK", "ARGB")):
            raise InputError(
                f"its colours are {dataset.PhotometricInterpretation}, which is not read; export it as RGB"
            )
        return Picture(stored, _unstated_window(stored, dataset))
    colours = apply_color_lut(stored, dataset)[..., :3]
    # Some scanners put 8-bit colours in a palette of 16.
    return Picture((colours >> 8 if colours.max() > 255 else colours).astype(np.uint8))


def _grey(stored: np.ndarray, frame: Frame) -> Picture:
    dataset, values = frame.dataset, finite(real_values(stored, frame))
    inverted = dataset.PhotometricInterpretation == "MONOCHROME1" or dataset.get("PresentationLUTShape") == "INVERSE"
    if stated := _stated_view(frame):
        return Picture(values, *stated, inverted=inverted)
    ends = real_values(np.array(_unstated_window(stored, dataset)), frame)
    return Picture(values, (float(ends.min()), float(ends.max())), inverted=inverted)


def _unstated_window(stored: np.ndarray, dataset: "Dataset") -> Window:
    """Writers claim 16 bits for whatever they store in 16, so only a smaller claim is believed."""
    return stored_range(dataset) if "PixelData" in dataset and dataset.BitsStored < 16 else likely_window(stored)


def _stated_view(frame: Frame) -> tuple[Window, Callable[[np.ndarray], np.ndarray] | None] | None:
    """The file's first lookup table or else its first window, as PS3.3 C.11.2 of the standard defines them."""
    view = frame.holder("FrameVOILUTSequence")
    if view.get("VOILUTSequence"):
        inputs, outputs = lookup_table(view.VOILUTSequence[0], frame.dataset)
        white = 2 ** int(outputs.max()).bit_length() - 1 or 1  # the depth that a table declares is often wrong
        return (float(inputs[0]), float(inputs[-1])), lambda values: np.interp(values, inputs, outputs / white)
    centre, width = _first(view.get("WindowCenter")), _first(view.get("WindowWidth"))
    if centre is None or width is None or width <= 0:
        return None
    function, black, white = view.get("VOILUTFunction"), centre - width / 2, centre + width / 2
    if function == "SIGMOID":
        return (black, white), lambda values: (1 + np.tanh(2 * (values - centre) / width)) / 2
    return (black, white if function == "LINEAR_EXACT" or width < 1 else white - 1), None


def _first(value: Any) -> float | None:
    return None if value in (None, "") else float(np.ravel(value)[0])


def _spacing(frame: Frame) -> tuple[float, float] | None:
    dataset = frame.dataset
    of_regions = {
        (10 * abs(region.PhysicalDeltaY), 10 * abs(region.PhysicalDeltaX))
        for region in dataset.get("SequenceOfUltrasoundRegions") or ()
        if region.get("PhysicalUnitsXDirection") == region.get("PhysicalUnitsYDirection") == CENTIMETRES
    }
    stated = [frame.spacing, dataset.get("ImagerPixelSpacing"), dataset.get("NominalScannedPixelSpacing")]
    return next(filter(None, map(_pair, [*stated, *(of_regions if len(of_regions) == 1 else ())])), None)


def _pair(value: Any) -> tuple[float, float] | None:
    found = numbers(value, 2)
    return None if found is None or found.min() <= 0 else (float(found[0]), float(found[1]))
