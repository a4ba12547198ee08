"""Scores with a patient, not a sample, as the case."""

from typing import Literal

import numpy as np
import pandas as pd

from orchestrator.evaluation.cases import Arm, Cases, Results
from orchestrator.evaluation.scored import Scored, Tables, estimate_rows

Rule = Literal["mean", "max"]
PATIENT = ["repeat", "outer", "patient"]


def patient_rule(results: Results) -> Rule:
    """How a patient's samples make one score. No label has a say in it.

    The most positive of more samples is more positive, and ill patients often have more. So `max` is the default only
    for regions, and only where every patient has as many.
    """
    alike = results.cases.rows.groupby(PATIENT).size().nunique() == 1
    return results.settings.per_patient or ("max" if "region" in results.samples and alike else "mean")


def patient_tables(scored: Scored) -> Tables:
    results, cases, rule = scored.results, scored.results.cases, patient_rule(scored.results)
    owners = cases.rows.groupby(PATIENT).ngroup().to_numpy()
    if np.bincount(owners).max() == 1:
        return {}
    # With two classes, one positive sample makes a positive patient. With more, mixed labels make no one label.
    labelled = _top_rows((cases.labels == cases.positive).astype(int), owners)
    kept = np.flatnonzero((pd.Series(cases.labels).groupby(owners).nunique() == 1) | (cases.positive is not None))
    if len(kept) < 2:
        return {}
    patients = cases.take(labelled[kept])
    arms = [
        patients.arm(arm.method, arm.fraction, _combined(cases, arm, owners, rule)[kept])
        for arm in results.arms
        if arm.complete
    ]
    about = {"rule": rule, "patients_left_out": cases.patient_count - patients.patient_count}
    estimated = zip(arms, scored.bootstrap.on(patients).estimate(arms), strict=True)
    rows = [row | about for arm, each in estimated for row in estimate_rows(patients, arm, each)]
    return {"per_patient": pd.DataFrame(rows)}


def _combined(cases: Cases, arm: Arm, owners: np.ndarray, rule: Rule) -> np.ndarray:
    if rule == "max" and cases.positive is not None:
        return arm.probabilities[_top_rows(arm.log_odds[:, cases.positive], owners)]
    combined = pd.DataFrame(arm.probabilities).groupby(owners).agg(rule).to_numpy()
    return combined / combined.sum(1, keepdims=True) if rule == "max" else combined


def _top_rows(values: np.ndarray, owners: np.ndarray) -> np.ndarray:
    order = np.lexsort([-values, owners])
    return order[np.unique(owners[order], return_index=True)[1]]
