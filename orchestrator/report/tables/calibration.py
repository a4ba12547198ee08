"""Sensitivity, specificity, predictive values and calibration."""

import numpy as np
import pandas as pd

from orchestrator.evaluation.cases import ARM, Results
from orchestrator.evaluation.tables.calibration import TUNED
from orchestrator.report.content import Section, Table
from orchestrator.report.tables.cells import Row, estimate_cell, leading_rows, show
from orchestrator.report.text.clinical import threshold_aim
from orchestrator.report.wording import at_fraction, heading, number, span

MOST_METHODS_TOLD = 3
LINE = {"calibration_slope": "Slope", "calibration_intercept": "Intercept"}


def thresholds(results: Results, values: pd.DataFrame) -> Table:
    def threshold_cells(row: Row) -> dict[str, str]:
        low, high = row["threshold_min"], row["threshold_max"]
        return {
            "Threshold": number(low) if low == high else span(low, high),
            row["metric"].upper() if row["metric"] in ("ppv", "npv") else heading(row["metric"]): estimate_cell(row),
        }

    leading = leading_rows(results, values).query("metric != 'balanced_accuracy'")
    whose = "the stated" if results.settings.prevalence else "this cohort's"
    at = f"at {whose} prevalence of {100 * values['prevalence'].max():.3g}%"
    caption = f"With 95% intervals. The positive and negative predictive values (PPV, NPV) are {at}."
    if (leading["rule"] == TUNED).any():
        caption += (
            f" A tuned threshold applies to the raw probability. It was chosen {threshold_aim(results)} on inner "
            "predictions, never on the test patients."
        )
        caption += " Each outer fold has its own; the table gives their range." if results.cases.retrained else ""
    findings = []
    for method, own in list(leading.groupby("method", sort=False))[:MOST_METHODS_TOLD]:
        rows = {row["metric"]: row for row in own.to_dict("records")}  # the tuned rule's come last
        rule = "At its tuned threshold" if rows["ppv"]["rule"] == TUNED else "At a threshold of 0.5"
        findings.append(
            f"{rule}, “{method}” had a sensitivity of {_told(rows['sensitivity'])} and a specificity of "
            f"{_told(rows['specificity'])}; {at}, its PPV was {_told(rows['ppv'])} and its NPV {_told(rows['npv'])}."
        )
    title, shown = "Sensitivity, specificity and predictive values", show(leading, [*ARM, "rule"], threshold_cells)
    finding = " ".join(findings) if leading["method"].nunique() <= MOST_METHODS_TOLD else ""
    return Table(Section.CALIBRATION, title, caption + _scope(results), shown, finding=finding)


def calibration(results: Results, values: pd.DataFrame) -> Table:
    leading, two_classes = leading_rows(results, values), results.cases.positive is not None
    keys = [*ARM, "probabilities", *([] if two_classes else ["class"])]
    shown = show(
        leading.replace({"class": {"": "(all)"}}),
        keys,
        lambda row: {LINE.get(row["metric"]) or heading(row["metric"]): estimate_cell(row)},
    )
    caption = (
        "With 95% intervals. Perfect calibration has a slope of 1 and an intercept of 0. A slope below 1 means "
        "probabilities that are too extreme, and an intercept below 0 ones that are too high. The slope is undefined "
        "where the classes do not overlap. A lower Brier score is better."
    )
    caption += "" if two_classes else " Each class is set against the rest."
    if any(arm.decided for arm in results.leading_arms):
        caption += " Calibration was fitted on inner predictions, never on the test patients."
    told = two_classes and leading["method"].nunique() <= MOST_METHODS_TOLD
    finding = " ".join(_line_told(own) for _, own in leading.groupby("method", sort=False)) if told else ""
    return Table(Section.CALIBRATION, "Calibration", caption + _scope(results), shown, len(shown) > 15, finding.strip())


def decision_curve(results: Results, values: pd.DataFrame) -> Table:
    some = values[values["threshold"].isin([0.05, 0.1, 0.2, 0.3, 0.5, 0.7])]
    everyone = some.drop_duplicates(["class", "threshold"]).assign(method="(treat all)", probabilities="")
    ordered = pd.concat([some, everyone]).sort_values("class", kind="stable")

    def cells(row: Row) -> dict[str, str]:
        return {f"At {row['threshold']:.0%}": estimate_cell(row) if row["probabilities"] else number(row["treat_all"])}

    keys = [*(["class"] if results.cases.positive is None else []), "method", "probabilities"]
    caption = (
        "Net true positives for each case, with 95% intervals, from acting wherever the probability reaches the "
        f"threshold. Acting on no one scores 0.{at_fraction(results)}"
    )
    return Table(Section.CALIBRATION, "Net benefit", caption, show(ordered, keys, cells), folded=True)


def _told(row: Row) -> str:
    interval = "" if np.isnan(row["ci_low"]) else f" (95% CI {span(row['ci_low'], row['ci_high'])})"
    return number(row["estimate"]) + interval


def _line_told(own: pd.DataFrame) -> str:
    rows = {row["metric"]: row for row in own.to_dict("records")}  # the calibrated ones come last
    if LINE.keys() - rows.keys():
        return ""
    slope, intercept = (rows[metric] for metric in LINE)
    return (
        f"For the {slope['probabilities']} probabilities of “{slope['method']}”, the calibration slope was "
        f"{_told(slope)} and the intercept {_told(intercept)}."
    )


def _scope(results: Results) -> str:
    lacking = ", ".join(dict.fromkeys(f"“{arm.method}”" for arm in results.arms if arm.complete and not arm.decided))
    scope = f" Only raw values are available for {lacking}: there are no inner predictions." if lacking else ""
    return scope + at_fraction(results)
