"""Sensitivity, predictive values and calibration: raw, and after the inner predictions' threshold and calibration."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from orchestrator.evaluation.cases import Arm, Cases, Results
from orchestrator.evaluation.curves.reliability import calibration_errors
from orchestrator.evaluation.curves.roc import detected_classes, prevalence
from orchestrator.evaluation.scored import Scored, Tables, estimate_rows
from orchestrator.evaluation.statistics.calibration_line import calibration_intercept, calibration_slope, log_odds_of
from orchestrator.evaluation.statistics.intervals import Interval
from orchestrator.evaluation.statistics.resampling import Estimates
from orchestrator.evaluation.statistics.utility import predictive_values

LARGEST, TUNED = "largest probability", "tuned threshold"


def calibration_tables(scored: Scored) -> Tables:
    results, bootstrap, scores = scored.results, scored.bootstrap, scored.scores
    cases, finished = results.cases, [arm for arm in results.arms if arm.complete]
    decided = [arm.decided for arm in finished if arm.decided]
    estimates = {**scores, **dict(zip(decided, bootstrap.estimate(decided, "none"), strict=True))}
    probability_rows: list[dict[str, Any]] = []
    threshold_rows: list[dict[str, Any]] = []
    for raw in finished:
        for arm, scale, rule in (raw, "raw", LARGEST), (raw.decided, "calibrated", TUNED):
            if arm is not None:
                probability_rows += _probability_rows(cases, arm, estimates[arm], scale)
                threshold_rows += _threshold_rows(results, arm, estimates[arm], rule)
    thresholds = {"thresholds": pd.DataFrame(threshold_rows)} if threshold_rows else {}
    return thresholds | {"calibration": pd.DataFrame(probability_rows)}


def _probability_rows(cases: Cases, arm: Arm, estimates: Estimates, scale: str) -> Iterator[dict[str, Any]]:
    [brier] = estimate_rows(cases, arm, {"brier": estimates["brier"]}, probabilities=scale)
    found, by_chance = calibration_errors(cases, arm)
    yield brier | {"calibration_error": found, "calibration_error_by_chance": by_chance, "class": ""}
    which = {"method": arm.method, "fraction": arm.fraction, "probabilities": scale, **_all_folds(cases)}
    for c in detected_classes(cases):
        outcomes = cases.labels == c, log_odds_of(arm.probabilities, c), cases.units
        for metric, fit in ("calibration_slope", calibration_slope), ("calibration_intercept", calibration_intercept):
            yield which | {"metric": metric, "class": cases.classes[c], **fit(*outcomes)._asdict()}


def _threshold_rows(results: Results, arm: Arm, estimates: Estimates, rule: str) -> Iterator[dict[str, Any]]:
    cases, settings = results.cases, results.settings
    if cases.positive is None:
        return
    target = settings.target_sensitivity if rule == TUNED else None
    used = {"threshold_min": min(arm.thresholds or [0.5]), "threshold_max": max(arm.thresholds or [0.5])}
    used["target_sensitivity"] = target or np.nan
    rates = {name: estimates[name] for name in ("sensitivity", "specificity", "balanced_accuracy")}
    yield from (row | used for row in estimate_rows(cases, arm, rates, rule=rule))
    share = settings.prevalence or prevalence(cases, cases.positive)
    which = {"method": arm.method, "fraction": arm.fraction, "rule": rule, **_all_folds(cases)}
    values = predictive_values(Interval.of(rates["sensitivity"]), Interval.of(rates["specificity"]), share)
    for metric, value in values.items():
        yield which | {"metric": metric, **value._asdict(), **used, "prevalence": share}


def _all_folds(cases: Cases) -> dict[str, int]:
    return {"folds": len(cases.folds), "folds_undefined": 0, "folds_missing": 0}
