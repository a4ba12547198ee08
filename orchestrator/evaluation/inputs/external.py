"""A saved model's predictions on new, labelled data."""

from dataclasses import replace

import pandas as pd

from data_prep.errors import InputError
from orchestrator.evaluation.cases import Arm, Cases, Results
from orchestrator.evaluation.statistics.decision import apply_decision
from orchestrator.storage.decision import Decision
from orchestrator.storage.tables import probability_columns
from orchestrator.study.report_settings import ReportSettings


def external_results(
    predictions: pd.DataFrame,
    method: str,
    classes: list[str],
    positive: str | None,
    decision: Decision | None,
    settings: ReportSettings,
) -> Results:
    """The threshold and calibration are the saved ones: nothing is fitted to these data."""
    if unknown := sorted(set(predictions["label"]) - set(classes)):
        raise InputError(f"The labels {unknown[:20]} are not among the model's classes, {classes}.")
    rows = predictions.assign(repeat=0, outer=0)
    cases = Cases.in_order(rows, classes, positive)
    arm = cases.arm(method, 1.0, cases.align(rows))
    if not arm.complete:
        raise InputError("The model gave no finite probabilities for some samples, so it cannot be scored.")
    if decision:
        thresholds = () if decision.threshold is None else (decision.threshold,)
        decided = Arm(method, 1.0, *apply_decision(decision, arm.probabilities, cases.positive), thresholds=thresholds)
        arm = replace(arm, decided=decided)
    samples = predictions.drop(columns=[*probability_columns(classes), "unit"], errors="ignore").set_index("sample")
    target = decision.target_sensitivity if decision else None
    return Results(cases, [arm], method, samples, settings.model_copy(update={"target_sensitivity": target}))
