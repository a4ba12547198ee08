"""Grad-CAM peaks inside lesions."""

import pandas as pd

from orchestrator.evaluation.cases import Results
from orchestrator.report.content import Section, Table
from orchestrator.report.tables.cells import Row, estimate_cell, show
from orchestrator.report.wording import number


def gradcam(results: Results, values: pd.DataFrame) -> Table:
    def cells(row: Row) -> dict[str, str]:
        rates = {"Chance": number(row["chance"]), "Image centre": number(row["centre"])}
        return {"Peak inside": estimate_cell(row), **rates, "Blank maps": str(row["blank_maps"])}

    caption = (
        "Of the held-out samples with a marked lesion, the share whose Grad-CAM peak, for the predicted class, lies "
        "inside it. Chance is a random pixel's rate. Lesions are often centred, so the rate of the image's centre is "
        "the harder one to beat. A blank map counts as a miss."
    )
    shown = show(values, ["method", "fraction", "samples"], cells)
    return Table(Section.CLASSES, "Grad-CAM peaks inside lesions", caption, shown)
