"""What a reader of 2D images returns, and how its values become the 8 bits that a viewer shows."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from PIL import Image

from data_prep.errors import InputError
from data_prep.memory_budget import Reserve

Window = tuple[float, float]  # the values that are shown as black and as white

MOST_PIXELS = 80_000_000
PEAK_BYTES_A_PIXEL = 24  # Pillow holds 4, and turning, converting and a mask each add copies
EIGHT_BITS = (0.0, 255.0)
# Pictures of 8 and 12 bits are often stored in 16. The third range holds signed 12 bits and Hounsfield units alike.
WHOLE_RANGES = (EIGHT_BITS, (0.0, 4095.0), (-2048.0, 4095.0), (0.0, 65535.0), (-32768.0, 32767.0))
FRACTION_RANGES = ((0.0, 1.0), (-1.0, 1.0))
STRAY_SHARE = 0.02  # of the pixels, at either end: hot pixels, and the soft edges of a caption
OVERSHOOT = 0.02  # of a range, as resizing or sharpening leaves


@dataclass(frozen=True)
class Picture:
    values: np.ndarray  # upright, finite, and in real units; height x width, with a third axis for red, green and blue
    window: Window = EIGHT_BITS  # a viewer's
    curve: Callable[[np.ndarray], np.ndarray] | None = None  # from values to 0..1, where a viewer's is no straight line
    inverted: bool = False  # low values are bright
    spacing: tuple[float, float] | None = None  # a pixel's height and width in mm
    aspect: float = 1.0  # a pixel's height over its width
    modality: str | None = None

    @property
    def size(self) -> tuple[int, int]:
        """Width and height, as Pillow orders them."""
        return self.values.shape[1], self.values.shape[0]

    @property
    def full_range(self) -> Window:
        """The smallest usual range that clips no pixel, however stray."""
        if self.values.dtype == np.uint16 and self.values.ndim == 3:
            return 127.5, 65407.5  # which rounds each value to its high byte
        brightest = float(self.values.max())
        whites = [1.0] if self.values.dtype.kind == "f" else [255.0, 4095.0, 65535.0]
        return min(float(self.values.min()), 0.0), next((white for white in whites if brightest <= white), brightest)

    def shown(self, window: Window | None = None) -> Image.Image:
        """8-bit RGB, under a viewer's window unless another is given."""
        black, white = np.array(window or self.window, np.float32)
        if self.curve and not window:
            levels = np.rint(255 * self.curve(self.values)).astype(np.uint8)
        elif self.values.dtype == np.uint8 and (black, white) == EIGHT_BITS:
            levels = self.values
        elif white <= black:
            levels = np.where(self.values > black, np.uint8(255), np.uint8(0))
        else:
            scaled = np.subtract(self.values, black, dtype=np.float32)
            scaled *= 255 / (white - black)
            levels = np.rint(scaled, out=scaled).clip(0, 255, out=scaled).astype(np.uint8)
        return Image.fromarray(255 - levels if self.inverted else levels).convert("RGB")


@dataclass(frozen=True)
class OpenPicture:
    """A file whose header has been read and checked."""

    shape: tuple[int, int]  # height and width, once upright
    decode: Callable[[Reserve], Picture]
    spacing: tuple[float, float] | None = None
    modality: str | None = None

    def __post_init__(self) -> None:
        height, width = self.shape
        if height * width > MOST_PIXELS:
            raise InputError(f"its header claims {width} x {height} pixels; the limit is {MOST_PIXELS:,} pixels")


def finite(values: np.ndarray) -> np.ndarray:
    if values.dtype.kind != "f":
        return values
    with np.errstate(over="ignore"):
        return np.nan_to_num(values.astype(np.float32), copy=False, posinf=0, neginf=0)


def bulk_range(values: np.ndarray) -> Window:
    """Of all but captions, padding and stray pixels."""
    step = max(1, round(np.sqrt(values.size) / 500))
    some = values[::step, ::step]
    bulk = some[(some > some.min()) & (some < some.max())]  # a caption or padding is one extreme value
    low, high = np.quantile(bulk, [STRAY_SHARE, 1 - STRAY_SHARE]) if bulk.size else (values.min(), values.max())
    return float(low), float(high)


def likely_window(values: np.ndarray) -> Window:
    """For a file that states none: the smallest usual range that holds the bulk of it.

    A range of the picture's own would make the same value dark in one picture and bright in the next.
    """
    (low, high), is_float = bulk_range(values), values.dtype.kind == "f"
    for black, white in FRACTION_RANGES * is_float + WHOLE_RANGES:
        slack = OVERSHOOT * (white - black)
        if black - slack <= low and high <= white + slack:
            # Floats that fill a sliver of a bit depth, such as z-scores, never had one.
            if is_float and white > 1 and max(-low, high) < white / 32:
                break
            return black, white
    return low, high
