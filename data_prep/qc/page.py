"""The page of samples to look at before training."""

import base64
import io
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from data_prep.qc.outliers import dimensions
from data_prep.qc.pictures import Layout, sample_picture
from data_prep.qc.ranking import CheckedSample, oddities, worth_a_look
from data_prep.registration.template import Template
from data_prep.sampling.grids import region_grid
from data_prep.sampling.wording import describe
from data_prep.settings import Preprocessing, Region

MOST_PICTURES = 400  # a sample has one for each channel
EDGES = {"volume": 112, "image": 208}
OVERVIEW_SIZE, OVERVIEW_EDGE = 72, 168


def write_qc_page(
    path: Path, samples: Sequence[CheckedSample], preprocessing: Preprocessing, template: Template | None
) -> None:
    import jinja2

    odd = oddities([sample for sample in samples if not sample.fault], preprocessing.channels)
    shown = worth_a_look(samples, odd, MOST_PICTURES // len(preprocessing.intensity))
    regions = template.regions.items() if template else ()
    page = jinja2.Template(Path(__file__).with_name("qc.html.j2").read_text(encoding="utf-8"), autoescape=True)
    page.stream(
        preparation=describe(preprocessing),
        is_volume=preprocessing.kind == "volume",
        regions=[(name, _data_uri(_overview(template, box, preprocessing))) for name, box in regions if template],
        total=len(samples),
        failed=sum(bool(sample.fault) for sample in samples),
        odd=odd,
        shown=len(shown),
        samples=((sample, *_drawn(sample, preprocessing)) for sample in shown),
    ).dump(str(path), encoding="utf-8")


def _drawn(sample: CheckedSample, preprocessing: Preprocessing) -> tuple[str | None, list[str]]:
    """Its picture, and the facts to put beneath."""
    if not (facts := sample.facts):
        return None, []
    spacing, notes = preprocessing.spacing or (1.0, 1.0), []
    if facts.affine:
        spacing = _edges(np.array(facts.affine))
        notes.append(f"{dimensions(np.multiply(spacing, preprocessing.shape))} mm")
    if quality := facts.quality:
        notes += [f"match {quality.match:.2f}", f"{quality.coverage:.0%} scanned"]
        notes += ["another contrast than the template's"] * quality.other_contrast
    notes += ["mirrored for the network"] * sample.mirrored
    notes += ["its header leaves left and right uncertain"] * (not facts.sides_known)
    layout = Layout(spacing, preprocessing.channels, sample.mirrored, facts.sides_known)
    lesion = sample.lesion() if facts.lesions else None
    return _data_uri(sample_picture(sample.pixels(), layout, EDGES[preprocessing.kind], lesion)), notes


def _overview(template: Template, region: Region, preprocessing: Preprocessing) -> Image.Image:
    """The box that a region's samples fill, on the template around it."""
    grid = region_grid(region, preprocessing.shape, preprocessing.spacing)
    half = np.multiply(_edges(grid.affine), grid.shape) / 2
    centre, reach = np.array([region.min, region.max]).mean(axis=0), 3 * half.max()
    around = template.crop(Region(min=(centre - reach).tolist(), max=(centre + reach).tolist()), OVERVIEW_SIZE)
    offsets = (np.moveaxis(np.indices(around.pixels.shape), 0, -1) + 0.5) * 2 * reach / OVERVIEW_SIZE - reach
    return sample_picture(around.pixels[None], Layout((1, 1, 1)), OVERVIEW_EDGE, (np.abs(offsets) <= half).all(axis=-1))


def _edges(affine: np.ndarray) -> tuple[float, ...]:
    return tuple(np.linalg.norm(affine[:3, :3], axis=0))


def _data_uri(picture: Image.Image) -> str:
    picture.save(encoded := io.BytesIO(), "JPEG", quality=85)
    return "data:image/jpeg;base64," + base64.b64encode(encoded.getvalue()).decode()
