"""An image's lesions in the frame of its sample."""

from collections.abc import Iterable

import numpy as np
from PIL import Image
from scipy import ndimage

from data_prep.errors import InputError
from data_prep.manifest.marks import Mark
from data_prep.sampling.frames import Frame
from data_prep.sampling.samples import Box
from data_prep.settings import Preprocessing

POINT_REACH = 0.05  # a point stands for a box that reaches this share of the sample's edge each way
SPECK = 0.01  # a mask's part below this share of its largest part gets no box of its own


def framed_lesions(marked: Iterable[tuple[Mark, np.ndarray | None]], frame: Frame) -> tuple[list[Box], np.ndarray]:
    """The lesions' boxes and their union as a mask, from each row's mark and mask.

    Each row counts once, by its most exact mark: its mask, else its box, else its point.
    """
    limits = np.tile(frame.size, 2)
    boxes, union = [], np.zeros(frame.size[::-1], bool)
    for mark, mask in marked:
        if mask is not None:
            boxes += [np.clip(frame.place(box), 0, limits) for box in _boxes_of(mask)]
            share = frame.cut(Image.fromarray(mask.astype(np.float32)), Image.Resampling.BOX)
            union |= (share >= share.max() / 2) & (share > 0)
        elif mark.box or mark.point:
            reach = 0 if mark.box else POINT_REACH * frame.size.max() * np.array([-1, -1, 1, 1])
            box = np.clip(frame.place(np.array(mark.box or mark.point * 2)) + reach, 0, limits)
            boxes.append(box)
            union[
                int(box[1] + 1e-9) : int(np.ceil(box[3] - 1e-9)), int(box[0] + 1e-9) : int(np.ceil(box[2] - 1e-9))
            ] = 1
    seen = {tuple(box.round(3).tolist()) for box in boxes if (box[:2] < box[2:]).all()}
    return [list(box) for box in sorted(seen)], union


def check_inside(mark: Mark, picture: tuple[int, int]) -> None:
    for name, numbers in (("box", mark.box), ("point", mark.point)):
        corners = np.reshape(numbers, (-1, 2))
        # One pixel of slack, for tools that round or count from 1.
        beyond = (corners < -1).any() or (corners > np.add(picture, 1)).any()
        if beyond or (len(corners) == 2 and ((corners[0] >= picture).any() or (corners[1] <= 0).any())):
            raise InputError(
                f"the {name} {numbers} of row {mark.row} lies outside the {picture[0]} x {picture[1]} image"
            )
        if numbers and max(numbers) <= 1 and not all(number.is_integer() for number in numbers):
            raise InputError(f"the {name} {numbers} of row {mark.row} seems to be in shares of the image; give pixels")


def check_in_sample(lesion: np.ndarray, preprocessing: Preprocessing) -> None:
    """Of a row that has a mark, as a sample that misses it would carry the label of something unseen."""
    if lesion.any():
        return
    if preprocessing.crop == "mask":
        raise InputError("the crop around its mask's centre holds none of the mask; give each lesion a row and a mask")
    raise InputError("its marked lesion lies outside its sample; raise `size` or `spacing`, or `crop` around the mark")


def _boxes_of(mask: np.ndarray) -> list[np.ndarray]:
    parts, _ = ndimage.label(mask, np.ones((3, 3)))
    areas = np.bincount(parts[mask])[1:]
    return [
        np.array([x.start, y.start, x.stop, y.stop])
        for (y, x), area in zip(ndimage.find_objects(parts), areas, strict=True)
        if area >= SPECK * areas.max()
    ]
