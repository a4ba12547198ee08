"""The patients and samples in each part of the data."""

import pandas as pd

from orchestrator.evaluation.cases import Results
from orchestrator.report.content import Section, Table
from orchestrator.report.tables.cells import show


def counts(results: Results, values: pd.DataFrame) -> Table:
    shown = show(
        values,
        ["repeat", "outer", "part", "fraction", "patients", "samples"],
        lambda row: {f"Class {row['class']}": f"{row['class_samples']} ({row['class_patients']})"},
    )
    caption = "Samples of each class, with their patients in brackets. A patient can hold more than one class."
    return Table(Section.DATA, "Patients and classes in each fold", caption, shown, folded=len(shown) > 12)
