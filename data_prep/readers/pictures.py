"""JPEG, PNG, TIFF, BMP and WebP, through Pillow, as a viewer shows them."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from data_prep.errors import InputError
from data_prep.memory_budget import Reserve

MOST_PIXELS = 80_000_000
PEAK_BYTES_A_PIXEL = 24  # Pillow holds 4, and turning, converting and a mask each add copies
DECODERS = ("JPEG", "PNG", "TIFF", "BMP", "WEBP")


def read_picture(path: Path, reserve: Reserve) -> Image.Image:
    too_large = f"the limit is {MOST_PIXELS:,} pixels"
    try:
        with Image.open(path, formats=DECODERS) as stored:
            if stored.width * stored.height > MOST_PIXELS:
                raise InputError(f"its header claims {stored.width} x {stored.height} pixels; {too_large}")
            # A camera's JPEG may carry a preview as a second frame.
            if stored.format != "MPO" and getattr(stored, "n_frames", 1) > 1:
                raise InputError("it holds several frames; save the one to use")
            reserve(PEAK_BYTES_A_PIXEL * stored.width * stored.height)
            return _as_rgb(ImageOps.exif_transpose(stored))
    except Image.DecompressionBombError as error:
        raise InputError(f"its header claims a huge image; {too_large}") from error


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
