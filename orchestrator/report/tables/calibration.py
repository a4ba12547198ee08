"""Sensitivity, specificity and calibration."""

import pandas as pd

from orchestrator.evaluation.cases import ARM, Results
from orchestrator.report.content import Section, Table
from orchestrator.report.tables.cells import Row, estimate_cell, leading_rows, show
from orchestrator.report.wording import at_fraction, heading, number, span


def thresholds(results: Results, values: pd.DataFrame) -> Table:
    def threshold_cells(row: Row) -> dict[str, str]:
        low, high = row["threshold_min"], row["threshold_max"]
        return {
            "Threshold": number(low) if low == high else span(low, high),
            heading(row["metric"]): estimate_cell(row),
        }

    caption = (
        "A tuned threshold applies to the raw probability. It maximises sensitivity plus specificity on inner "
        "predictions, never on the test patients; a range is that of the outer folds." + _scope(results)
    )
    shown = show(leading_rows(results, values), [*ARM, "rule"], threshold_cells)
    return Table(Section.CALIBRATION, "Sensitivity and specificity", caption, shown)


def calibration(results: Results, values: pd.DataFrame) -> Table:
    def probability_cells(row: Row) -> dict[str, str]:
        return {"Brier score": estimate_cell(row), "Calibration error": number(row["calibration_error"])}

    caption = (
        "Lower is better. The calibration error is the mean gap between predicted and observed shares in the bins of "
        "the figure. Any calibration was fitted on inner predictions, never on the test patients." + _scope(results)
    )
    shown = show(leading_rows(results, values), [*ARM, "probabilities"], probability_cells)
    return Table(Section.CALIBRATION, "Brier score and calibration", caption, shown)


def _scope(results: Results) -> str:
    lacking = ", ".join(dict.fromkeys(f"“{arm.method}”" for arm in results.arms if arm.complete and not arm.decided))
    scope = f" Only raw values are available for {lacking}: there are no inner predictions." if lacking else ""
    return scope + at_fraction(results)
