"""Which method scored best, by how much, and how far that can be trusted."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from orchestrator.evaluation.cases import Arm, Cases
from orchestrator.evaluation.scored import Scored
from orchestrator.evaluation.statistics.resampling import Estimate
from orchestrator.evaluation.statistics.significance import ALPHA

FEW_PATIENTS = 20  # of a class; see the coverage table in docs/statistics.md


@dataclass(frozen=True)
class Margin:
    """The best method's score minus its rival's. The rival is the baseline or, if that won, the next best."""

    rival: str
    difference: float
    ci_low: float
    ci_high: float
    p: float
    p_holm: float
    detectable: float

    @property
    def significant(self) -> bool:
        return self.p_holm < ALPHA


@dataclass(frozen=True, eq=False)
class Verdict:
    best: Arm
    metric: str  # the study's, or accuracy where that is undefined
    estimate: Estimate
    tied: bool
    margin: Margin | None
    unbiased: Estimate | None  # the study's metric when the method is chosen on inner folds


def verdict_of(scored: Scored, comparisons: pd.DataFrame) -> Verdict:
    results, scores, arms = scored.results, scored.scores, scored.results.leading_arms
    metric = results.metric if np.isfinite(scores[arms[0]][results.metric].value) else "accuracy"
    best, *others = sorted(
        arms, key=lambda arm: (-round(scores[arm][metric].value, 12), arm.method != results.baseline)
    )
    estimate = scores[best][metric]
    unbiased = next(
        (scores[arm][results.metric] for arm in results.inner_choice if arm.fraction == best.fraction), None
    )
    if not others:
        return Verdict(best, metric, estimate, False, None, unbiased)
    tied = bool(abs(scores[others[0]][metric].value - estimate.value) < 1e-12)
    tests = comparisons[(comparisons["metric"] == metric) & (comparisons["fraction"] == best.fraction)]
    return Verdict(
        best, metric, estimate, tied, _margin(tests, best.method, others[0].method, results.baseline), unbiased
    )


def _margin(tests: pd.DataFrame, best: str, second: str, baseline: str) -> Margin | None:
    rows = tests[tests["method_a"] == (second if best == baseline else best)]
    if rows.empty:
        return None
    difference, low, high, *test = rows[["difference", "ci_low", "ci_high", "p", "p_holm", "detectable"]].iloc[0]
    if best == baseline:
        return Margin(second, -difference, -high, -low, *test)
    return Margin(baseline, difference, low, high, *test)


def scarce_classes(cases: Cases) -> dict[str, int]:
    """The classes with too few patients for their intervals to be trusted, and how many each has."""
    patients = zip(cases.classes, cases.class_sizes[0].tolist(), strict=True)
    return {name: count for name, count in patients if count < FEW_PATIENTS}
