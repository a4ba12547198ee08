"""JPEG, PNG, TIFF, BMP and WebP: through Pillow, but for what it would cut to 8 bits or show as a negative."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps

from data_prep.errors import InputError
from data_prep.memory_budget import Reserve
from data_prep.readers.picture import MOST_PIXELS, PEAK_BYTES_A_PIXEL, OpenPicture, Picture, finite, likely_window

DECODERS = ("JPEG", "PNG", "TIFF", "BMP", "WEBP")
TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
PNG_START, PNG_DEPTH_AT = b"\x89PNG", 24
SEVERAL_FRAMES = "it holds several frames; save the one to use"
WHITE_IS_ZERO, BLACK_IS_ZERO, RGB = range(3)  # TIFF's codes
SIDEWAYS = (5, 6, 7, 8)  # of EXIF's orientations


def open_picture(path: Path) -> OpenPicture:
    with path.open("rb") as file:
        start = file.read(PNG_DEPTH_AT + 1)
    if start.startswith(TIFF_STARTS) and (deep := _open_deep_tiff(path)):
        return deep
    with _opened(path) as stored:
        # A camera's JPEG may carry a preview as a second frame.
        if stored.format != "MPO" and getattr(stored, "n_frames", 1) > 1:
            raise InputError(SEVERAL_FRAMES)
        # Pillow gives a TIFF's size upright, and decodes a whole PNG to look for EXIF that the header lacks.
        shape = stored.size if "exif" in stored.info and _orientation(stored) in SIDEWAYS else stored.size[::-1]
        deep_colour = start.startswith(PNG_START) and start[PNG_DEPTH_AT] == 16 and stored.mode.startswith("RGB")

    def decode(reserve: Reserve) -> Picture:
        reserve(PEAK_BYTES_A_PIXEL * math.prod(shape) * (2 if deep_colour else 1))
        with _opened(path) as stored:
            return _deep_colour_png(path, stored) if deep_colour else _from_pillow(ImageOps.exif_transpose(stored))

    return OpenPicture(shape, decode)


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    try:
        with Image.open(path, formats=DECODERS) as stored:
            yield stored
    except Image.DecompressionBombError as error:
        raise InputError(f"its header claims a huge image; the limit is {MOST_PIXELS:,} pixels") from error


def _from_pillow(image: Image.Image) -> Picture:
    if image.mode.startswith(("I", "F")):
        return _deep(np.asarray(image))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "black"), image.convert("RGBA"))
    return Picture(np.asarray(image.convert("L" if image.mode in ("1", "L") else "RGB")))


def _deep_colour_png(path: Path, stored: Image.Image) -> Picture:
    from imagecodecs import png_decode

    values = _on_black(_upright(png_decode(path.read_bytes()), _orientation(stored)))
    return _deep(values if values.ndim == 3 else np.dstack([values] * 3))


def _orientation(stored: Image.Image) -> int:
    return stored.getexif().get(ExifTags.Base.Orientation, 1)


def _open_deep_tiff(path: Path) -> OpenPicture | None:
    """None for a TIFF that Pillow reads in full."""
    from tifffile import TiffFile

    with TiffFile(path) as tiff:
        page = tiff.pages.first
        if page.dtype in (np.uint8, np.bool_) or page.photometric not in (WHITE_IS_ZERO, BLACK_IS_ZERO, RGB):
            return None
        if tiff.pages.is_multipage or page.imagedepth > 1:
            raise InputError(SEVERAL_FRAMES)
        colours = 3 if page.photometric == RGB else 1
        has_alpha = page.extrasamples[:1] == (2,)  # the other kinds are applied already, or mean nothing
        if page.dtype is None or page.dtype.kind == "c" or page.samplesperpixel > colours + 1:
            raise InputError("its pixels are neither grey nor red, green and blue; save the channel to use")
        turn, shape = page.tags.valueof("Orientation", 1), (page.imagelength, page.imagewidth)

    def decode(reserve: Reserve) -> Picture:
        reserve(PEAK_BYTES_A_PIXEL * math.prod(shape) + 3 * page.nbytes)
        with TiffFile(path) as tiff:
            values = tiff.pages.first.asarray(maxworkers=1)
        values = np.atleast_3d(np.moveaxis(values, 0, -1) if page.axes.startswith("S") else values)
        values = _on_black(_upright(values[..., : colours + has_alpha], turn))
        return _deep(values, inverted=page.photometric == WHITE_IS_ZERO)

    return OpenPicture(shape[::-1] if turn in SIDEWAYS else shape, decode)


def _deep(values: np.ndarray, *, inverted: bool = False) -> Picture:
    values = finite(values)
    return Picture(values, likely_window(values), inverted=inverted)


def _upright(values: np.ndarray, orientation: int) -> np.ndarray:
    values = values.swapaxes(0, 1) if orientation in SIDEWAYS else values
    return values[:: -1 if orientation in (3, 4, 7, 8) else 1, :: -1 if orientation in (2, 3, 6, 7) else 1]


def _on_black(values: np.ndarray) -> np.ndarray:
    """Grey or RGB, from channels that may end with an opacity."""
    if values.shape[2] in (2, 4):
        opaque = 1 if values.dtype.kind == "f" else np.iinfo(values.dtype).max
        values = (values[..., :-1] * (values[..., -1:] / np.float32(opaque))).astype(values.dtype)
    return values[..., 0] if values.shape[2] == 1 else values
