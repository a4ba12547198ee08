"""Grad-CAM from the outer model that held each case out: overlays, and how often the peak lies in a marked lesion."""

import io
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from PIL import Image

from data_prep.cohort.prepared import Cohort
from orchestrator.evaluation.cases import Arm, Cases, Results, probabilities_of
from orchestrator.evaluation.resampling import Bootstrap
from orchestrator.evaluation.saved_run import SavedRun
from orchestrator.report.table import Row, Table, estimate_cell, number, show

CASES_SHOWN = 2  # for each class, of the right and of the wrong ones
TILE = 192


@dataclass(frozen=True)
class Overlay:
    method: str
    sample: str
    label: str
    predicted: str
    probability: float
    blank: bool  # the map is zero everywhere
    jpeg: bytes


def upsampled(coarse: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Linear interpolation between the cells' centres, as torch's with `align_corners=False`."""
    fine = coarse.astype(np.float32)
    for axis, (cells, size) in enumerate(zip(coarse.shape, shape, strict=True)):
        where = np.clip((np.arange(size) + 0.5) * cells / size - 0.5, 0, cells - 1)
        shares = np.maximum(1 - np.abs(where[:, None] - np.arange(cells)), 0).astype(np.float32)
        fine = np.moveaxis(np.tensordot(shares, fine, (1, axis)), 0, axis)
    return fine


def peak(coarse: np.ndarray, shape: tuple[int, ...]) -> tuple[int, ...]:
    """The pixel at the centre of the strongest cell."""
    cell = np.unravel_index(coarse.argmax(), coarse.shape)
    return tuple(int((i + 0.5) * size / cells) for i, size, cells in zip(cell, shape, coarse.shape, strict=True))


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


class Maps:
    """One arm's maps, with the predictions that they explain and each one's row in the cohort."""

    def __init__(self, cohort: Cohort, arm: Arm, folds: list[tuple[pd.DataFrame, np.ndarray]]) -> None:
        self.cohort, self.arm = cohort, arm
        self.predictions = pd.concat([predictions for predictions, _ in folds], ignore_index=True)
        self.maps = [np.nan_to_num(coarse) for _, maps in folds for coarse in maps]
        self.rows = cohort.samples.reset_index().set_index("sample").loc[self.predictions["sample"]].iloc[:, 0].tolist()

    @classmethod
    def of_run(cls, run: SavedRun, results: Results) -> list["Maps"]:
        # In an unfinished run the prepared samples may already be those of a changed study.
        if results.unfinished or run.cohort is None or not run.cohort.pixels_file.exists():
            return []
        found = [(arm, list(run.outer_arrays(arm, "gradcam"))) for arm in results.leading_arms]
        return [cls(run.cohort, arm, folds) for arm, folds in found if folds]

    def overlays(self) -> Iterator[Overlay]:
        """The most confident right and wrong cases of each class."""
        classes, pixels = self.cohort.classes, self.cohort.pixels
        probabilities = probabilities_of(self.predictions, classes)
        cases = self.predictions.assign(predicted=np.array(classes)[probabilities.argmax(1)], p=probabilities.max(1))
        cases = cases.assign(wrong=cases["predicted"] != cases["label"]).sort_values(
            "p", ascending=False, kind="stable"
        )
        for _, alike in cases.groupby(["label", "wrong"]):
            for i, case in alike.head(CASES_SHOWN).iterrows():
                picture = overlay_image(pixels[self.rows[i]], self.maps[i], self.cohort.lesion_mask(self.rows[i]))
                picture.save(file := io.BytesIO(), "JPEG", quality=88)
                facts = case["sample"], case["label"], case["predicted"], case["p"]
                yield Overlay(self.arm.method, *facts, not self.maps[i].any(), file.getvalue())

    def lesion_row(self, results: Results) -> dict[str, Any] | None:
        marked, outcomes = [], []
        for i, (row, coarse) in enumerate(zip(self.rows, self.maps, strict=True)):
            if (mask := self.cohort.lesion_mask(row)) is not None:
                marked.append(i)
                hit = coarse.any() and mask[peak(coarse, mask.shape)]
                centre = mask[tuple(size // 2 for size in mask.shape)]
                outcomes.append((hit, np.count_nonzero(mask) / mask.size, centre, not coarse.any()))
        if not marked:
            return None
        hits, areas, centres, blanks = np.transpose(outcomes)
        # A hit rate is the accuracy of always answering "inside", so it gets the same patient-level interval.
        cases = Cases(self.predictions.iloc[marked].assign(label="inside"), ["outside", "inside"], 1).pooled
        pointer = Arm("", 1.0, np.stack([1 - hits, hits], axis=1))
        rate = Bootstrap(cases, results.settings.resamples, results.seed).estimate([pointer], "none")[0]["accuracy"]
        return (
            {"method": self.arm.method, "fraction": self.arm.fraction, "samples": len(marked), "mean": rate.mean}
            | {"ci_low": rate.ci_low, "ci_high": rate.ci_high, "chance": areas.mean(), "centre": centres.mean()}
            | {"blank_maps": int(blanks.sum())}
        )


def lesion_table(results: Results, maps: list[Maps]) -> Table | None:
    rows = [row for each in maps if (row := each.lesion_row(results))]
    if not rows:
        return None

    def cells(row: Row) -> dict[str, str]:
        rates = {"Chance": number(row["chance"]), "Image centre": number(row["centre"])}
        return {"Peak inside": estimate_cell(row), **rates, "Blank maps": str(row["blank_maps"])}

    caption = (
        "Of the held-out samples with a marked lesion, the share whose Grad-CAM peak, for the predicted class, lies "
        "inside it. Chance is a random pixel's rate. Lesions are often centred, so the rate of the image's centre is "
        "the harder one to beat. A blank map counts as a miss."
    )
    values = pd.DataFrame(rows)
    shown = show(values, ["method", "fraction", "samples"], cells)
    return Table("gradcam", "Classes and errors", "Grad-CAM peaks inside lesions", caption, values, shown)
