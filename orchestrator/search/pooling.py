"""A smooth model over the settings, so that like candidates share their evidence: a Gaussian process.

A score is the sum of the candidate's worth, what full training adds to that, its fold's ease and noise. The model's
scales are fixed, but for the spread of the candidates' worth, so it needs no fitting and takes a millisecond.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from orchestrator.study.ranges import Range
from trainables.contract.request import SettingValues

NOISE = 0.07  # the variance that is one candidate's own in a score, times the samples scored
LASTING_NOISE = 0.5  # the share of it that a fit has both early and at its end
REACH = 0.4  # of a range: how far candidates may lie apart, and still score alike
SMOOTH_SHARE = 0.8  # of the candidates' differences; the rest is each one's own
LATE_CHANGE = 1.0  # the variance of what full training adds, against that of the early differences
LEAST_SPREAD = 0.02


class Seen(NamedTuple):
    candidate: int  # its place among those given
    fold: int
    late: bool  # after full training
    samples: int
    score: float


@dataclass(frozen=True)
class Estimates:
    """Of each candidate's score after full training, apart from a constant."""

    means: np.ndarray
    covariance: np.ndarray

    def lead(self, ahead: int, behind: int) -> float:
        """In standard errors."""
        variance = self.covariance[ahead, ahead] + self.covariance[behind, behind] - 2 * self.covariance[ahead, behind]
        return float((self.means[ahead] - self.means[behind]) / np.sqrt(variance))


def estimate(ranges: Mapping[str, Range], candidates: Sequence[SettingValues], seen: Sequence[Seen]) -> Estimates:
    who, fold, late, samples, scores = map(np.array, zip(*seen, strict=True))
    alike = SMOOTH_SHARE * _likeness(ranges, candidates) + (1 - SMOOTH_SHARE) * np.eye(len(candidates))
    same_fold, same_time = np.equal.outer(fold, fold), np.equal.outer(late, late)
    together, noise = same_fold & same_time, NOISE / samples
    first = together[0]
    worth = alike * max(LEAST_SPREAD**2, scores[first].var() - noise[0])

    covariance = worth[np.ix_(who, who)] * (1 + LATE_CHANGE * np.outer(late, late)) + together
    covariance += (np.equal.outer(who, who) & same_fold) * np.where(same_time, 1, LASTING_NOISE) * noise
    with_end = worth[:, who] * (1 + LATE_CHANGE * late)
    weights = np.linalg.solve(covariance, with_end.T).T
    means = weights @ (scores - together @ scores / together.sum(axis=1))
    # Rounded, so that a last bit cannot change a choice between machines.
    return Estimates(means.round(7), (worth * (1 + LATE_CHANGE) - weights @ with_end.T).round(10))


def _likeness(ranges: Mapping[str, Range], candidates: Sequence[SettingValues]) -> np.ndarray:
    """Half for what each setting does alone, and half for what they do together."""
    apart = np.array([_distances(searched, [one[name] for one in candidates]) for name, searched in ranges.items()])
    each = np.exp(-0.5 * (apart / REACH) ** 2)
    return (each.mean(axis=0) + each.prod(axis=0)) / 2


def _distances(searched: Range, values: list[Any]) -> np.ndarray:
    """As shares of the range. Choices that are not numbers are all a whole range apart."""
    if searched.kind != "choice":
        *numbers, low, high = (np.log if searched.kind == "log" else np.array)([*values, searched.low, searched.high])
        places = np.array(numbers) / (high - low)
    elif all(type(one) in (int, float) for one in searched.values):
        places = np.searchsorted(sorted(searched.values), values) / len(searched.values)
    else:
        places = np.array([searched.values.index(one) for one in values])
    return np.minimum(1, abs(np.subtract.outer(places, places)))
