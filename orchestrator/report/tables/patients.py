"""Scores with a patient as the case."""

import pandas as pd

from orchestrator.evaluation.cases import ARM, Results
from orchestrator.progress import counted
from orchestrator.report.content import Section, Table
from orchestrator.report.tables.cells import by_metric, leading_rows
from orchestrator.report.wording import at_fraction


def per_patient(results: Results, values: pd.DataFrame) -> Table:
    rule, left_out = values["rule"].iloc[0], values["patients_left_out"].iloc[0]
    by = (
        "largest probability that any of their samples gets"
        if rule == "max"
        else "mean of their samples' probabilities"
    )
    caption = f"A patient is scored by the {by}"
    caption += "." if results.cases.positive is None else ", and is truly positive if any sample is."
    if left_out:
        caption += f" Left out, as their samples have different labels: {counted(left_out, 'patient')}."
    shown = by_metric(leading_rows(results, values), ARM, results.main_metrics)
    return Table(Section.PATIENTS, "Per patient", caption + at_fraction(results), shown)
