"""Grad-CAM maps laid over patients' images."""

import io
from collections.abc import Iterator

import numpy as np
from matplotlib import colormaps
from PIL import Image

from data_prep.cohort.prepared import Cohort
from data_prep.qc.pictures import Layout, in_colour, planes_of, sheet, strip
from orchestrator.evaluation.inputs.heat_maps import HeatMaps, peak
from orchestrator.evaluation.scored import Scored
from orchestrator.report.content import Overlay

CASES_SHOWN = 2  # for each class, of the right and of the wrong ones
TILE = 192


def all_overlays(scored: Scored) -> list[Overlay]:
    return [overlay for heat in scored.heat_maps for overlay in _overlays(heat)]


def _overlays(heat: HeatMaps) -> Iterator[Overlay]:
    for i, case in heat.most_confident(CASES_SHOWN).iterrows():
        picture = overlay_image(heat.cohort, heat.rows[i], heat.maps[i])
        picture.save(file := io.BytesIO(), "JPEG", quality=88)
        facts = case["sample"], case["label"], case["predicted"], case["p"]
        yield Overlay(heat.arm.method, *facts, not heat.maps[i].any(), file.getvalue())


def upsampled(coarse: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Linear interpolation between the cells' centres, as torch's with `align_corners=False`."""
    fine = coarse.astype(np.float32)
    for axis, (cells, size) in enumerate(zip(coarse.shape, shape, strict=True)):
        where = np.clip((np.arange(size) + 0.5) * cells / size - 0.5, 0, cells - 1)
        shares = np.maximum(1 - np.abs(where[:, None] - np.arange(cells)), 0).astype(np.float32)
        fine = np.moveaxis(np.tensordot(shares, fine, (1, axis)), 0, axis)
    return fine


def overlay_image(cohort: Cohort, row: int, coarse: np.ndarray) -> Image.Image:
    """Each channel beside its overlay. A volume gives three planes through the peak, above their overlays."""
    pixels, layout, lesion = cohort.pixels[row], layout_of(cohort, row), cohort.lesion_mask(row)
    heat = upsampled(coarse, pixels.shape[1:]) / max(float(coarse.max()), 1e-30)
    at = peak(coarse, heat.shape) if coarse.any() else tuple(size // 2 for size in heat.shape)
    lesions = [] if lesion is None else planes_of(lesion, at, layout)
    rows = []
    for channel in in_colour(pixels):
        planes = planes_of(channel, at, layout)
        plain = strip(planes, layout, TILE, lesions)
        tinted = strip(list(map(_tinted, planes, planes_of(heat, at, layout))), layout, TILE)
        rows += [plain, tinted] if heat.ndim == 3 else [plain + tinted]
    return sheet(rows, [name for name in layout.channels for _ in range(len(rows) // len(layout.channels))])


def layout_of(cohort: Cohort, row: int) -> Layout:
    made = cohort.preprocessing
    mirrored = bool(made and made.regions and made.regions[cohort.samples["region"].iloc[row]].mirror)
    return Layout(cohort.spacing(row), made.channels if made else (), mirrored, row not in cohort.uncertain_sides)


def _tinted(picture: np.ndarray, heat: np.ndarray) -> np.ndarray:
    opacity = 0.6 * heat[..., None]
    return picture * (1 - opacity) + colormaps["inferno"](heat)[..., :3] * opacity
