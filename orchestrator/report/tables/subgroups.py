"""Scores within the groups of a manifest column."""

import pandas as pd

from orchestrator.evaluation.cases import Results
from orchestrator.evaluation.tables.groups import SMALLEST_GROUP
from orchestrator.evaluation.tables.subgroups import RATES
from orchestrator.report.content import Section, Table
from orchestrator.report.tables.cells import by_metric, difference_cell, show
from orchestrator.report.wording import at_fraction, heading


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
    values = _with_one_rule(values)
    caption += _rules(values) + at_fraction(results)
    shown = by_metric(values, keys, list(values["metric"].unique()))
    return Table(Section.PATIENTS, "Subgroups", caption, shown, folded=len(shown) > 15)


def subgroup_differences(results: Results, values: pd.DataFrame) -> Table:
    unshown = ["auprc", *([] if results.cases.positive is None else ["accuracy"])]
    chosen = _with_one_rule(values[~values["metric"].isin(unshown)])
    keys = ["column", "group", "reference", "method"]
    shown = show(chosen, keys, lambda row: {heading(row["metric"]): difference_cell(row)})
    caption = (
        "Each group minus its reference, the largest group of its column, with the 95% interval. Exploratory: the "
        "intervals are conditional on the fitted models, and not adjusted for their number."
        f"{_rules(chosen)}{at_fraction(results)}"
    )
    tested = chosen.dropna(subset="ci_low")
    apart = int(((tested["ci_low"] > 0) | (tested["ci_high"] < 0)).sum())
    finding = (
        f"Of {len(tested)} differences between subgroups, {apart or 'none'} had an interval that left out 0; "
        "about one in twenty would by chance."
    )
    title = "Differences between subgroups"
    return Table(Section.PATIENTS, title, caption, shown, len(shown) > 15, finding if len(tested) > 1 else "")


def _with_one_rule(values: pd.DataFrame) -> pd.DataFrame:
    """Sensitivity and specificity at the tuned threshold if every method has one, and otherwise at 0.5."""
    tuned = values["metric"].str.startswith("tuned")
    return values[~values["metric"].isin(RATES) if tuned.groupby(values["method"]).any().all() else ~tuned]


def _rules(values: pd.DataFrame) -> str:
    return " “Tuned” rates are at the tuned threshold." if values["metric"].str.startswith("tuned").any() else ""
