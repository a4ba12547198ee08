"""How a sample is drawn on every page: in true proportions, and a volume as radiologists view it.

The patient's right is on the picture's left. A mirrored sample is turned back, so that this always holds.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

# Each plane's axis, then the letters at its left, right, top and bottom.
PLANES = {"axial": (2, "RLAP"), "coronal": (1, "RLSI"), "sagittal": (0, "APSI")}
MARGIN = 14
BACKGROUND, LETTERS, OUTLINE = (38, 43, 51), (255, 214, 102), (87, 181, 232)


@dataclass(frozen=True)
class Layout:
    """What it takes, beside its pixels, to draw a sample."""

    spacing: Sequence[float]  # a cell's edges, in any unit
    channels: Sequence[str] = ()
    mirrored: bool = False
    sides_known: bool = True


def in_colour(pixels: np.ndarray) -> np.ndarray:
    """One array for each of a sample's files, from 0 to 1, with red, green and blue last."""
    if pixels.dtype == np.uint8:
        return np.moveaxis(pixels.reshape(-1, 3, *pixels.shape[1:]), 1, -1) / np.float32(255)
    return np.broadcast_to(((pixels.astype(np.float32) + 1) / 2)[..., None], (*pixels.shape, 3))


def planes_of(array: np.ndarray, at: Sequence[int], layout: Layout) -> list[np.ndarray]:
    """A volume's three planes through a voxel, or a picture itself, the way up that they are drawn."""
    if len(layout.spacing) == 2:
        return [array]
    if layout.mirrored:
        array, at = array[::-1], (len(array) - 1 - at[0], *at[1:])
    return [array[(slice(None),) * axis + (at[axis],)].swapaxes(0, 1)[::-1, ::-1] for axis, _ in PLANES.values()]


def strip(planes: list[np.ndarray], layout: Layout, edge: int, lesions: Sequence[np.ndarray] = ()) -> list[Image.Image]:
    """A panel for each plane, all at one scale, at which the sample's longest edge has this many pixels."""
    is_volume = len(layout.spacing) == 3
    cells = [np.delete(layout.spacing, axis) for axis, _ in PLANES.values()] if is_volume else [layout.spacing[::-1]]
    extents = np.multiply(cells, [plane.shape[1::-1] for plane in planes])
    sizes = np.maximum(np.rint(extents * edge / extents.max()), 1).astype(int).tolist()
    panels = []
    for number, (plane, size) in enumerate(zip(planes, sizes, strict=True)):
        picture = Image.fromarray(np.rint(255 * plane.clip(0, 1)).astype(np.uint8))
        picture = picture.resize(size, Image.Resampling.BILINEAR)
        if lesions:
            picture.paste(OUTLINE, mask=_outline(lesions[number], size))
        if is_volume:
            panel = _frame(list(PLANES)[number], edge, layout.sides_known).copy()
            panel.paste(picture, (MARGIN + (edge - size[0]) // 2, MARGIN + (edge - size[1]) // 2))
        panels.append(panel if is_volume else picture)
    return panels


def sheet(rows: Sequence[Sequence[Image.Image]], names: Sequence[str] = ()) -> Image.Image:
    """Rows of equal panels, each row under its name if it has one."""
    (width, height), heading = np.add(rows[0][0].size, 2).tolist(), MARGIN * bool(names)
    whole = Image.new("RGB", (len(rows[0]) * width - 2, len(rows) * (height + heading) - 2), "white")
    for y, row in enumerate(rows):
        if names:
            ImageDraw.Draw(whole).text((2, y * (height + heading)), names[y], "black", _font())
        for x, panel in enumerate(row):
            whole.paste(panel, (x * width, y * (height + heading) + heading))
    return whole


def sample_picture(pixels: np.ndarray, layout: Layout, edge: int, lesion: np.ndarray | None = None) -> Image.Image:
    """A row for each channel. A volume is cut through its lesion, or else through its middle."""
    at = [length // 2 for length in pixels.shape[1:]]
    if lesion is not None and lesion.ndim == 3 and lesion.any():
        marked = np.argwhere(lesion)
        at = marked[np.abs(marked - marked.mean(axis=0)).sum(axis=1).argmin()].tolist()
    lesions = [] if lesion is None else planes_of(lesion, at, layout)
    rows = [strip(planes_of(channel, at, layout), layout, edge, lesions) for channel in in_colour(pixels)]
    return sheet(rows, layout.channels)


def _outline(lesion: np.ndarray, size: list[int]) -> Image.Image:
    shares = np.asarray(Image.fromarray(lesion.astype(np.float32)).resize(size, Image.Resampling.BILINEAR))
    inside = shares > shares.max() / 2
    return Image.fromarray(inside & ~ndimage.binary_erosion(inside, iterations=1 + max(size) // 160))


@cache
def _frame(plane: str, edge: int, sides_known: bool) -> Image.Image:
    whole, near, far = edge + 2 * MARGIN, MARGIN / 2, edge + 1.5 * MARGIN
    frame = Image.new("RGB", (whole, whole), BACKGROUND)
    draw = ImageDraw.Draw(frame)
    places = ((near, whole / 2), (far, whole / 2), (whole / 2, near), (whole / 2, far))
    for letter, place in zip(PLANES[plane][1], places, strict=True):
        draw.text(place, letter if sides_known or letter not in "RL" else "?", LETTERS, _font(), "mm")
    draw.text((3, near), plane, "white", _font(), "lm")
    return frame


@cache
def _font() -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(12)
