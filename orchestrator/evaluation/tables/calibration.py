"""Sensitivity, specificity and calibration: raw, and after the threshold and calibration of the inner predictions."""

from typing import Any

import numpy as np
import pandas as pd

from orchestrator.evaluation.curves.reliability import reliability
from orchestrator.evaluation.scored import Scored, Tables, estimate_rows


def calibration_tables(scored: Scored) -> Tables:
    results, bootstrap, scores = scored.results, scored.bootstrap, scored.scores
    cases, finished = results.cases, [arm for arm in results.arms if arm.complete]
    decided = [arm.decided for arm in finished if arm.decided]
    estimates = {**scores, **dict(zip(decided, bootstrap.estimate(decided, "none"), strict=True))}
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
    thresholds = {"thresholds": pd.DataFrame(threshold_rows)} if threshold_rows else {}
    return thresholds | {"calibration": pd.DataFrame(probability_rows)}
