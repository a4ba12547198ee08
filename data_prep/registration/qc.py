"""Judging registered crops, and the page that shows them."""

import base64
import io
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from data_prep.registration.template import Template
from data_prep.sampling.samples import CropQuality, SampleFacts
from data_prep.settings import DataSettings, Region

FAILED = "registration failed: {}. It may show other anatomy, or too little, or a contrast too unlike the template's"
OVERVIEW_SIZE = 128
PLANES = ((2, 0, 1), (1, 0, 2), (0, 1, 2))  # axial, coronal, sagittal: the axis cut, the one across, the one up


@dataclass(frozen=True)
class CheckedSample:
    id: str
    facts: SampleFacts | None  # None where the file could not be read
    fault: str | None
    pixels: Callable[[], np.ndarray]


def crop_fault(quality: CropQuality, settings: DataSettings) -> str | None:
    """Why a registered crop must not be used, if there is a reason."""
    faults = []
    if (match := quality.match) < settings.min_match:
        faults.append(FAILED.format(f"it matches the template by {match:.2f} (`min_match`: {settings.min_match})"))
    elif quality.doubt:
        faults.append(FAILED.format(quality.doubt))
    if (coverage := quality.coverage) < settings.min_coverage:
        faults.append(
            f"{1 - coverage:.0%} of the crop lies outside the scan or in blank padding "
            f"(`min_coverage`: {settings.min_coverage})"
        )
    return "; ".join(faults) or None


def write_qc_page(path: Path, template: Template, size: int, crops: list[CheckedSample]) -> None:
    import jinja2

    regions = [
        {
            "name": name,
            "mirror": region.mirror,
            "overview": _overview(template, region),
            "crop": _crop_picture(template.crop(region, size).pixels),
        }
        for name, region in template.regions.items()
    ]
    worst_first = sorted(crops, key=_rank)
    pictured = ((crop, _crop_picture(crop.pixels()[0]) if crop.facts else None) for crop in worst_first)
    page = jinja2.Template(Path(__file__).with_name("qc.html.j2").read_text(encoding="utf-8"), autoescape=True)
    failed = sum(bool(crop.fault) for crop in crops)
    page.stream(regions=regions, crops=pictured, total=len(crops), failed=failed).dump(str(path), encoding="utf-8")


def _rank(crop: CheckedSample) -> tuple[bool, float]:
    quality = crop.facts.quality if crop.facts else None
    return not crop.fault, quality.match * quality.coverage if quality else 0


def _middle_planes(cube: np.ndarray) -> Image.Image:
    planes = [np.rot90(cube.take(len(cube) // 2, axis=cut)) for cut, _, _ in PLANES]
    return Image.fromarray(np.rint((np.hstack(planes).astype(np.float32) + 1) * 127.5).astype(np.uint8))


def _data_uri(picture: Image.Image) -> str:
    encoded = io.BytesIO()
    picture.save(encoded, "PNG")
    return "data:image/png;base64," + base64.b64encode(encoded.getvalue()).decode()


def _crop_picture(crop: np.ndarray) -> str:
    return _data_uri(_middle_planes(crop))


def _overview(template: Template, region: Region) -> str:
    """A region's box on the template around it."""
    low, high = np.array(region.min), np.array(region.max)
    centre, reach = (low + high) / 2, 1.5 * (high - low).max()
    around = Region(min=(centre - reach).tolist(), max=(centre + reach).tolist())
    cube = template.crop(around, OVERVIEW_SIZE // 2).pixels
    picture = _middle_planes(cube).resize((3 * OVERVIEW_SIZE, OVERVIEW_SIZE)).convert("RGB")
    half = (high - low) / (4 * reach) * OVERVIEW_SIZE
    for panel, (_, across, up) in enumerate(PLANES):
        x, y = (panel + 0.5) * OVERVIEW_SIZE, OVERVIEW_SIZE / 2
        ImageDraw.Draw(picture).rectangle((x - half[across], y - half[up], x + half[across], y + half[up]), None, "red")
    return _data_uri(picture)
