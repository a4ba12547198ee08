"""Scores with a patient as the case."""

import pandas as pd

from orchestrator.evaluation.cases import ARM, Results
from orchestrator.evaluation.tables.patients import by_most_positive_sample
from orchestrator.report.content import Section, Table
from orchestrator.report.tables.cells import by_metric, leading_rows
from orchestrator.report.wording import at_fraction


def per_patient(results: Results, values: pd.DataFrame) -> Table:
    if by_most_positive_sample(results):
        caption = "A patient is positive if any of their samples is, and is scored by their most positive sample."
    else:
        caption = "A patient's samples of one label count as one case, scored by their mean probabilities."
    shown = by_metric(leading_rows(results, values), ARM, results.main_metrics)
    return Table(Section.PATIENTS, "Per patient", caption + at_fraction(results), shown)
