"""An image's lesions in the frame of its sample."""

from collections.abc import Sequence

import numpy as np
from PIL import Image
from scipy import ndimage

from data_prep.errors import InputError
from data_prep.manifest.marks import Mark
from data_prep.readers.reading import read_image
from data_prep.sampling.samples import Box

POINT_REACH = 0.05  # a point stands for a square that reaches this share of the image's edge each way
SPECK = 0.01  # a mask's part below this share of its largest part gets no box of its own


def resized_lesions(marks: Sequence[Mark], frame: tuple[int, int], size: int) -> tuple[list[Box], np.ndarray]:
    """The lesions' boxes and their union as a mask, once an image of `frame` (width, height) is `size` square.

    Each row counts once, by its most exact mark: its mask, else its box, else its point.
    """
    scale = np.tile(size / np.array(frame), 2)
    boxes, union = [], np.zeros((size, size), bool)
    for mark in marks:
        _check_inside(mark, frame)
        mask = _read_mask(mark, frame)
        if mask is not None and mask.any():
            boxes += [box * scale for box in _boxes_of(mask)]
            share = np.asarray(Image.fromarray(mask.astype(np.float32)).resize((size, size), Image.Resampling.BOX))
            union |= share >= share.max() / 2
        elif mark.box or mark.point:
            reach = 0 if mark.box else POINT_REACH * size * np.array([-1, -1, 1, 1])
            box = np.clip(np.array(mark.box or mark.point * 2) * scale + reach, 0, size)
            boxes.append(box)
            union[int(box[1]) : int(np.ceil(box[3])), int(box[0]) : int(np.ceil(box[2]))] = True
    return [list(box) for box in sorted({tuple(box.round(3).tolist()) for box in boxes})], union


def _check_inside(mark: Mark, frame: tuple[int, int]) -> None:
    for name, numbers in (("box", mark.box), ("point", mark.point)):
        corners = np.reshape(numbers, (-1, 2))
        # One pixel of slack, for tools that round or count from 1.
        beyond = (corners < -1).any() or (corners > np.add(frame, 1)).any()
        if beyond or (len(corners) == 2 and ((corners[0] >= frame).any() or (corners[1] <= 0).any())):
            raise InputError(f"the {name} {numbers} of row {mark.row} lies outside the {frame[0]} x {frame[1]} image")
    if mark.box and max(mark.box) <= 1 and not all(number.is_integer() for number in mark.box):
        raise InputError(f"the box {mark.box} of row {mark.row} seems to be in shares of the image; give pixels")


def _read_mask(mark: Mark, frame: tuple[int, int]) -> np.ndarray | None:
    if mark.mask is None:
        return None
    try:
        mask = read_image(mark.mask)
    except InputError as error:
        raise InputError(f"the mask {mark.mask.name!r} of row {mark.row}: {error}") from error
    if mask.size != frame:
        raise InputError(
            f"the mask {mark.mask.name!r} of row {mark.row} is {mask.width} x {mask.height}, "
            f"but a viewer shows the image as {frame[0]} x {frame[1]}"
        )
    values = np.maximum.reduce([np.asarray(band) for band in mask.split()])
    # JPEG leaves faint ripples around an outline.
    inside = values > (values.max() // 2 if mark.mask.suffix.lower() in (".jpg", ".jpeg") else 0)
    if inside.all() and values.min() < 255:
        raise InputError(f"the mask {mark.mask.name!r} of row {mark.row} has no black background; save it with one")
    return inside


def _boxes_of(mask: np.ndarray) -> list[np.ndarray]:
    parts, _ = ndimage.label(mask, np.ones((3, 3)))
    areas = np.bincount(parts[mask])[1:]
    return [
        np.array([x.start, y.start, x.stop, y.stop])
        for (y, x), area in zip(ndimage.find_objects(parts), areas, strict=True)
        if area >= SPECK * areas.max()
    ]
