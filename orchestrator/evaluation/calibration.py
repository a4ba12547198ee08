"""Sensitivity, specificity and calibration: raw, and after the threshold and calibration of the inner predictions."""

from typing import Any

import numpy as np
import pandas as pd

from orchestrator.evaluation.cases import Arm, Cases, Results
from orchestrator.evaluation.performance import ARM, Scores, at_fraction, estimate_rows
from orchestrator.evaluation.resampling import Bootstrap
from orchestrator.report.table import Row, Table, estimate_cell, heading, number, show, span

SECTION = "Thresholds and calibration"


def reliability(cases: Cases, arm: Arm) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Mean probability, observed share and size of each bin: of the positive class, or else of the likeliest one."""
    if cases.positive is None:
        claimed, happened = arm.probabilities.max(1), arm.probabilities.argmax(1) == cases.labels
    else:
        claimed, happened = arm.probabilities[:, cases.positive], cases.labels == cases.positive
    bins = int(np.clip(cases.patient_count // 20, 3, 10))
    edges = np.quantile(claimed, np.linspace(0, 1, bins + 1)[1:-1])
    members = np.unique(np.searchsorted(edges, claimed), return_inverse=True)[1]
    sizes = np.bincount(members)
    return np.bincount(members, claimed) / sizes, np.bincount(members, happened) / sizes, sizes


def calibration_tables(results: Results, bootstrap: Bootstrap, scores: Scores) -> list[Table]:
    cases, finished = results.cases, [arm for arm in results.arms if arm.complete]
    decided = [arm.decided for arm in finished if arm.decided]
    estimates = {**scores, **dict(zip(decided, bootstrap.estimate(decided, "none"), strict=True))}
    fraction = results.leading_arms[0].fraction
    probability_rows: list[dict[str, Any]] = []
    threshold_rows: list[dict[str, Any]] = []
    for raw in finished:
        for arm, scale, rule in (raw, "raw", "largest probability"), (raw.decided, "calibrated", "tuned threshold"):
            if arm is None:
                continue
            claimed, happened, sizes = reliability(cases, arm)
            error = {"calibration_error": np.average(np.abs(claimed - happened), weights=sizes)}
            brier = {"brier": estimates[arm]["brier"]}
            probability_rows += [row | error for row in estimate_rows(cases, arm, brier, probabilities=scale)]
            if cases.positive is not None:
                rates = {name: estimates[arm][name] for name in ("sensitivity", "specificity", "balanced_accuracy")}
                used = {"threshold_min": min(arm.thresholds or [0.5]), "threshold_max": max(arm.thresholds or [0.5])}
                threshold_rows += [row | used for row in estimate_rows(cases, arm, rates, rule=rule)]

    def probability_cells(row: Row) -> dict[str, str]:
        return {"Brier score": estimate_cell(row), "Calibration error": number(row["calibration_error"])}

    def threshold_cells(row: Row) -> dict[str, str]:
        low, high = row["threshold_min"], row["threshold_max"]
        return {
            "Threshold": number(low) if low == high else span(low, high),
            heading(row["metric"]): estimate_cell(row),
        }

    lacking = ", ".join(dict.fromkeys(f"“{arm.method}”" for arm in finished if not arm.decided))
    scope = f" Only raw values are available for {lacking}: there are no inner predictions." if lacking else ""
    scope += at_fraction(results)
    values = pd.DataFrame(probability_rows)
    caption = (
        "Lower is better. The calibration error is the mean gap between predicted and observed shares in the bins of "
        "the figure. Any calibration was fitted on inner predictions, never on the test patients." + scope
    )
    shown = show(values[values["fraction"] == fraction], [*ARM, "probabilities"], probability_cells)
    tables = [Table("calibration", SECTION, "Brier score and calibration", caption, values, shown)]
    if threshold_rows:
        values = pd.DataFrame(threshold_rows)
        caption = (
            "A tuned threshold applies to the raw probability. It maximises sensitivity plus specificity on inner "
            "predictions, never on the test patients; a range is that of the outer folds." + scope
        )
        shown = show(values[values["fraction"] == fraction], [*ARM, "rule"], threshold_cells)
        tables.insert(0, Table("thresholds", SECTION, "Sensitivity and specificity", caption, values, shown))
    return tables
