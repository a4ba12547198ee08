"""audit.csv and review.html, for the person who checks the data. They name patients, so neither is in the report."""

import io
from functools import cache

import numpy as np
import pandas as pd
from PIL import Image

from data_prep.cohort.prepared import Cohort
from data_prep.owned_folder import OwnedFolder
from data_prep.qc.pictures import Layout, sample_picture
from orchestrator.evaluation.cases import Results
from orchestrator.evaluation.hardest_cases import CONFIDENT, hardest_cases
from orchestrator.report.exports.spreadsheets import csv
from orchestrator.report.pages.html import review_page
from orchestrator.storage.run_folder import AUDIT_FILES

TABLE, PAGE = AUDIT_FILES
MOST_PAIRS = 150  # of each kind
MOST_CASES = 40
EDGES = {"image": 224, "volume": 96}
HEADINGS = {
    "conflicting_labels": ("Copies with different labels", "Mend the labels, or exclude both sides of each pair."),
    "near_copies": ("Near copies under different patients", "One may be cropped, resized, flipped or captioned."),
    "repeated_samples": ("Identical samples within a patient", "Exclude one of each pair, or it counts twice."),
    "look_alikes": (
        "Look-alikes, taken for different patients",
        "They chain into groups too large to be copies. Give any pair that does show one patient a single id.",
    ),
}


def write_audit(files: OwnedFolder, cohort: Cohort, pairs: pd.DataFrame) -> None:
    """The page of a finished run stays as it is while its pairs do."""
    table = csv(pairs)
    if not (files.owns(TABLE) and files.owns(PAGE) and (files.root / TABLE).read_bytes() == table):
        files.write(TABLE, table)
        write_review(files, cohort, None)


def write_review(files: OwnedFolder, cohort: Cohort, results: Results | None) -> None:
    """Nothing is written where the user has made either file their own, or in a folder of format 1."""
    if not files.owns(TABLE) or ((files.root / PAGE).exists() and not files.owns(PAGE)):
        return
    pairs, ids = _read((files.root / TABLE).read_bytes()), cohort.samples[["sample"]]
    rows = {written: row for row, written in enumerate(_read(csv(ids))["sample"])}
    sections = [
        (*HEADINGS[kind], len(own), own.head(MOST_PAIRS).to_dict("records"))
        for kind in HEADINGS
        if len(own := pairs[pairs["finding"] == kind])
    ]
    hardest = None
    if results and not results.unfinished and results.leading_arms:
        hardest = hardest_cases(results).merge(cohort.samples[["sample", "patient"]].reset_index(names="row"))
    page = review_page(
        sections=sections,
        scan=cache(lambda sample: _jpeg(_scan(cohort, rows[sample]))),
        hardest=None if hardest is None else (len(hardest), hardest.head(MOST_CASES).to_dict("records")),
        sample=lambda row: _jpeg(_sample(cohort, row)),
        confident=CONFIDENT,
        volumes=cohort.kind == "volume",
    )
    files.write(PAGE, page)


def _read(table: bytes) -> pd.DataFrame:
    return pd.read_csv(io.BytesIO(table), dtype=str, keep_default_na=False)


def _scan(cohort: Cohort, row: int) -> Image.Image:
    """What the audit compared, or the sample where that shows the same picture better."""
    thumbnail, cropped = cohort.thumbnails[row], cohort.preprocessing and cohort.preprocessing.crop
    if cohort.kind == "volume":
        layout = Layout((1, 1, 1), sides_known=row not in cohort.uncertain_sides)
        return sample_picture(thumbnail[None] / 127.5 - 1, layout, EDGES["volume"])
    if cropped or max(cohort.pixels.shape[2:]) < len(thumbnail):
        return sample_picture(np.stack([thumbnail] * 3), Layout((1, 1)), EDGES["image"])
    return _sample(cohort, row)


def _sample(cohort: Cohort, row: int) -> Image.Image:
    from orchestrator.report.figures.overlays import layout_of  # with matplotlib, which most `prepare`s do not need

    return sample_picture(cohort.pixels[row], layout_of(cohort, row), EDGES[cohort.kind], cohort.lesion_mask(row))


def _jpeg(picture: Image.Image) -> bytes:
    picture.save(file := io.BytesIO(), "JPEG", quality=85)
    return file.getvalue()
