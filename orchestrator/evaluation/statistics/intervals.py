"""The interval of a difference or a ratio, from those of its parts (MOVER: Zou and Donner, Stat Med 27:1693).

It keeps the parts' lopsidedness, so it holds where one of them is 0 or 1.
"""

from typing import NamedTuple, Self

import numpy as np

from orchestrator.evaluation.statistics.resampling import Estimate


class Interval(NamedTuple):
    """An estimate and its 95% limits, under their names as columns."""

    estimate: float
    ci_low: float
    ci_high: float

    @classmethod
    def of(cls, estimate: Estimate) -> Self:
        return cls(estimate.value, estimate.ci_low, estimate.ci_high)

    def complement(self) -> Self:
        return type(self)(1 - self.estimate, 1 - self.ci_high, 1 - self.ci_low)

    def times(self, factor: float) -> Self:
        return type(self)(*(factor * each for each in self))


UNKNOWN = Interval(np.nan, np.nan, np.nan)


def difference(first: Interval, second: Interval, correlation: float = 0.0) -> Interval:
    def reach(a: float, b: float) -> float:
        return np.sqrt(np.maximum(a * a + b * b - 2 * correlation * a * b, 0))

    gap = first.estimate - second.estimate
    below = reach(first.estimate - first.ci_low, second.ci_high - second.estimate)
    return Interval(gap, gap - below, gap + reach(first.ci_high - first.estimate, second.estimate - second.ci_low))


def share_of_sum(first: Interval, second: Interval) -> Interval:
    """first / (first + second), for independent parts that cannot be negative."""

    def lowest(a: Interval, b: Interval) -> float:
        top, bottom = a.ci_low * (2 * a.estimate - a.ci_low), b.ci_high * (2 * b.estimate - b.ci_high)
        both = a.estimate * b.estimate
        return 0.0 if top < 1e-12 else top / (top + both + np.sqrt(np.maximum(both**2 - top * bottom, 0)))

    if not (total := first.estimate + second.estimate) > 0:
        return UNKNOWN
    return Interval(first.estimate / total, lowest(first, second), 1 - lowest(second, first))
