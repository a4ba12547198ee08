"""Scores within the groups of a manifest column."""

import pandas as pd

from orchestrator.evaluation.cases import Results
from orchestrator.evaluation.tables.subgroups import SMALLEST_GROUP
from orchestrator.report.content import Section, Table
from orchestrator.report.tables.cells import by_metric
from orchestrator.report.wording import at_fraction


def subgroups(results: Results, values: pd.DataFrame) -> Table:
    caption = (
        "Exploratory: scores are pooled over folds, and their 95% intervals are not adjusted for the number of groups, "
        "so a gap between groups is a question rather than a finding. AUPRC and accuracy also move with a group's mix "
        f"of classes. Groups of fewer than {SMALLEST_GROUP} patients are merged, or left out if still too few."
    )
    keys = ["column", "group", "patients", "classes", "method", "fraction"]
    if (values["classes"] == len(results.cases.classes)).all():
        keys.remove("classes")
    else:
        caption += " AUROC and AUPRC cover the classes that a group has, and need two."
    caption += at_fraction(results)
    shown = by_metric(values, keys, list(values["metric"].unique()))
    return Table(Section.PATIENTS, "Subgroups", caption, shown, folded=len(shown) > 15)
