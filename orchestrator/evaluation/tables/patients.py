"""Scores with a patient, not a sample, as the case."""

import numpy as np
import pandas as pd

from orchestrator.evaluation.cases import Results
from orchestrator.evaluation.scored import Scored, Tables, estimate_rows
from orchestrator.evaluation.statistics.resampling import Bootstrap


def by_most_positive_sample(results: Results) -> bool:
    """Where a patient's samples are different sites, one positive site makes a positive patient."""
    cases = results.cases
    mixed = cases.rows.groupby(["repeat", "outer", "patient"])["label"].nunique().max() > 1
    return cases.positive is not None and bool("region" in results.samples or mixed)


def patient_tables(scored: Scored) -> Tables:
    results = scored.results
    cases, positive, finished = results.cases, results.cases.positive, [arm for arm in results.arms if arm.complete]
    by_patient = cases.rows.groupby(["repeat", "outer", "patient"])
    if by_patient.size().max() == 1:
        return {}
    if by_most_positive_sample(results):
        units = by_patient.ngroup().to_numpy()

        def top_rows(values: np.ndarray) -> np.ndarray:
            return pd.Series(values).groupby(units).idxmax().to_numpy()

        patients = cases.take(top_rows((cases.labels == positive).astype(int)))
        arms = [arm.take(top_rows(arm.probabilities[:, positive])) for arm in finished]
    else:
        units = cases.rows.groupby(["repeat", "outer", "patient", "label"]).ngroup().to_numpy()
        patients = cases.take(np.unique(units, return_index=True)[1])
        arms = [
            patients.arm(arm.method, arm.fraction, pd.DataFrame(arm.probabilities).groupby(units).mean().to_numpy())
            for arm in finished
        ]
    estimated = Bootstrap(patients, results.settings.resamples, results.seed).estimate(arms)
    values = pd.DataFrame(
        [row for arm, each in zip(arms, estimated, strict=True) for row in estimate_rows(patients, arm, each)]
    )
    return {"per_patient": values}
