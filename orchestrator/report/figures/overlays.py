"""Grad-CAM maps laid over patients' images."""

import io
from collections.abc import Iterator

import numpy as np
from matplotlib import colormaps
from PIL import Image

from orchestrator.evaluation.inputs.heat_maps import HeatMaps, peak
from orchestrator.evaluation.scored import Scored
from orchestrator.report.content import Overlay

CASES_SHOWN = 2  # for each class, of the right and of the wrong ones
TILE = 192


def all_overlays(scored: Scored) -> list[Overlay]:
    return [overlay for heat in scored.heat_maps for overlay in _overlays(heat)]


def _overlays(heat: HeatMaps) -> Iterator[Overlay]:
    pixels = heat.cohort.pixels
    for i, case in heat.most_confident(CASES_SHOWN).iterrows():
        picture = overlay_image(pixels[heat.rows[i]], heat.maps[i], heat.cohort.lesion_mask(heat.rows[i]))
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


def overlay_image(pixels: np.ndarray, coarse: np.ndarray, lesion: np.ndarray | None = None) -> Image.Image:
    """A prepared sample beside its overlay. A volume gives three planes through the peak, above their overlays."""
    heat = upsampled(coarse, pixels.shape[1:]) / max(float(coarse.max()), 1e-30)
    if pixels.ndim == 3:
        plain = np.moveaxis(pixels, 0, -1) / 255
        tinted = _tinted(plain, heat)
        if lesion is not None:
            step = max(1, round(1.5 * len(lesion) / TILE))
            padded = np.pad(lesion, step)
            inner = np.all([np.roll(padded, shift, axis) for shift in (step, -step) for axis in (0, 1)], axis=0)
            plain[lesion & ~inner[step:-step, step:-step]] = (0.34, 0.71, 0.91)
        return _tiled([[plain, tinted]])
    at = peak(coarse, heat.shape) if coarse.any() else tuple(size // 2 for size in heat.shape)

    def planes(volume: np.ndarray) -> list[np.ndarray]:
        # Axial, coronal, sagittal, as radiologists view them: anterior or superior up, right or anterior on the left.
        return [np.take(volume, at[axis], axis).T[::-1, ::-1] for axis in (2, 1, 0)]

    greys = [np.repeat(plane[..., None], 3, -1) for plane in planes((pixels[0].astype(np.float32) + 1) / 2)]
    return _tiled([greys, [_tinted(grey, plane) for grey, plane in zip(greys, planes(heat), strict=True)]])


def _tinted(picture: np.ndarray, heat: np.ndarray) -> np.ndarray:
    opacity = 0.6 * heat[..., None]
    return picture * (1 - opacity) + colormaps["inferno"](heat)[..., :3] * opacity


def _tiled(rows: list[list[np.ndarray]]) -> Image.Image:
    sheet = Image.new("RGB", (len(rows[0]) * (TILE + 2) - 2, len(rows) * (TILE + 2) - 2), "white")
    for y, row in enumerate(rows):
        for x, picture in enumerate(row):
            tile = Image.fromarray((picture.clip(0, 1) * 255).round().astype(np.uint8))
            sheet.paste(tile.resize((TILE, TILE), Image.Resampling.BILINEAR), (x * (TILE + 2), y * (TILE + 2)))
    return sheet
