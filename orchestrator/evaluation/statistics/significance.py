"""Whether two scores on the same patients differ."""

import numpy as np
from scipy.special import stdtr, stdtrit

from orchestrator.evaluation.cases import Results
from orchestrator.evaluation.statistics.resampling import Bootstrap, Estimate, defined_mean

ALPHA = 0.05
NO_TEST = {"ci_low": np.nan, "ci_high": np.nan, "p": np.nan}


def corrected_t_test(differences: np.ndarray, test_to_train: float) -> dict[str, float]:
    """Nadeau and Bengio's test of the folds' differences; with a ratio of 0, the plain paired t-test."""
    defined = differences[~np.isnan(differences)]
    if len(defined) < 2:
        return NO_TEST
    mean, freedom = defined.mean(), len(defined) - 1
    error = defined.std(ddof=1) * np.sqrt(1 / len(defined) + test_to_train)
    if error < 1e-12:  # folds that agree exactly, as coarse scores can, say nothing about the spread
        return NO_TEST | {"p": 1.0 if abs(mean) < 1e-12 else np.nan}
    reach = stdtrit(freedom, 0.975) * error
    return {"ci_low": mean - reach, "ci_high": mean + reach, "p": 2 * stdtr(freedom, -abs(mean) / error)}


def holm(p: np.ndarray) -> np.ndarray:
    """A missing p still counts in the family, so an unfinished study is adjusted no less than the finished one."""
    order = np.argsort(p)
    adjusted = np.empty(len(p))
    adjusted[order] = np.minimum(np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1)), 1)
    return adjusted


def paired(results: Results, bootstrap: Bootstrap, first: Estimate, second: Estimate) -> dict[str, float]:
    """First minus second. Without folds to test on, the interval is the paired bootstrap's and there is no p."""
    if first.draws is None or second.draws is None:
        return {"difference": np.nan, **NO_TEST, "p_uncorrected": np.nan}
    if results.test_to_train is None:
        return bootstrap.difference(first, second) | {"p": np.nan, "p_uncorrected": np.nan}
    # Repeats that test the very same patients are one fold's worth of evidence.
    folds = results.cases.distinct_folds
    distinct = np.bincount(folds, first.folds - second.folds) / np.bincount(folds)
    mean, plain = defined_mean(distinct), corrected_t_test(distinct, 0)["p"]
    return {"difference": mean, **corrected_t_test(distinct, results.test_to_train), "p_uncorrected": plain}
