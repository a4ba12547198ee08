"""Reading a 2D image as a viewer shows it, with its lesions in the same frame."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from data_prep.errors import InputError
from data_prep.manifest.marks import Mark
from data_prep.memory_budget import Reserve, reserve_nothing

MOST_PIXELS = 80_000_000
PEAK_BYTES_A_PIXEL = 24  # Pillow holds 4, and turning, converting and a mask each add copies
FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "WEBP")
POINT_REACH = 0.05  # a point stands for a square that reaches this share of the image's edge each way
SPECK = 0.01  # a mask's part below this share of its largest part gets no box of its own


def read_image(path: Path, reserve: Reserve = reserve_nothing) -> Image.Image:
    """Upright 8-bit RGB, or an InputError that gives the cause but not the path."""
    too_large = f"the limit is {MOST_PIXELS:,} pixels"
    try:
        with Image.open(path, formats=FORMATS) as stored:
            if stored.width * stored.height > MOST_PIXELS:
                raise InputError(f"its header claims {stored.width} x {stored.height} pixels; {too_large}")
            # A camera's JPEG may carry a preview as a second frame.
            if stored.format != "MPO" and getattr(stored, "n_frames", 1) > 1:
                raise InputError("it holds several frames; save the one to use")
            reserve(PEAK_BYTES_A_PIXEL * stored.width * stored.height)
            return _as_rgb(ImageOps.exif_transpose(stored))
    except (InputError, MemoryError):
        raise
    except Image.DecompressionBombError as error:
        raise InputError(f"its header claims a huge image; {too_large}") from error
    except Exception as error:  # the decoders raise many types, and each means an unreadable file
        raise InputError(f"it cannot be read, and may be truncated or damaged ({error})") from error


def image_hash(image: Image.Image) -> str:
    return hashlib.sha256(str(image.size).encode() + image.tobytes()).hexdigest()


def resized_pixels(image: Image.Image, size: int) -> np.ndarray:
    return np.asarray(image.resize((size, size), Image.Resampling.BILINEAR)).transpose(2, 0, 1)


def resized_lesions(marks: Sequence[Mark], frame: tuple[int, int], size: int) -> tuple[list[list[float]], np.ndarray]:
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


def _as_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):  # Pillow would clip these at 255
        values = np.nan_to_num(np.asarray(image, np.float32), posinf=0, neginf=0)
        black, brightest = min(values.min(), 0), values.max()
        # 8-bit and 12-bit pictures are often stored in 16 bits.
        whites = [1] if image.mode == "F" else [255, 4095, 65535]
        white = next((white for white in whites if brightest <= white), brightest)
        image = Image.fromarray(np.rint((values - black) * (255 / (white - black))).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "black"), image.convert("RGBA"))
    return image.convert("RGB")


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
    from scipy import ndimage

    parts, _ = ndimage.label(mask, np.ones((3, 3)))
    areas = np.bincount(parts[mask])[1:]
    return [
        np.array([x.start, y.start, x.stop, y.stop])
        for (y, x), area in zip(ndimage.find_objects(parts), areas, strict=True)
        if area >= SPECK * areas.max()
    ]
