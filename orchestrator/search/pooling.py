"""A smooth model over the settings, so that like candidates share their evidence: a Gaussian process.

A score is the sum of the candidate's worth, what full training adds to that, its fold's ease and noise. How large
each is differs between cohorts, so a few sizes are tried and weighted by how well they explain the scores.
"""

import itertools
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from orchestrator.study.ranges import Range
from trainables.contract.request import SettingValues

NOISES = (0.05, 0.15, 0.3, 0.5)  # standard deviations, times the root of the samples scored
SPREADS = (0.01, 0.025, 0.06, 0.15)  # of the candidates' worth
LATE_CHANGES = (0.01, 0.02, 0.06)  # of what full training adds
LASTING_NOISE = 0.4  # the correlation between a fit's early noise and that at its end
REACH = 0.4  # of a range: how far candidates may lie apart, and still score alike
SMOOTH_SHARE = 0.8  # of the candidates' differences; the rest is each one's own
MOST_SCORES = 300  # beyond this folds are merged, as time grows with the cube of the scores' number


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
    seen = _merged(seen) if len(seen) > MOST_SCORES else seen
    who, fold, late, samples, scores = map(np.array, zip(*seen, strict=True))
    alike = SMOOTH_SHARE * _likeness(ranges, candidates) + (1 - SMOOTH_SHARE) * np.eye(len(candidates))
    same_fold, same_time = np.equal.outer(fold, fold), np.equal.outer(late, late)
    together = (same_fold & same_time).astype(float)
    noisy = (np.equal.outer(who, who) & same_fold) * np.where(same_time, 1, LASTING_NOISE) / samples
    centred = scores - together @ scores / together.sum(axis=1)

    # The first axis of all that follows runs over the sizes.
    noise, spread, change = np.square([*itertools.product(NOISES, SPREADS, LATE_CHANGES)]).T[..., None, None]
    covariance = alike[np.ix_(who, who)] * (spread + change * np.outer(late, late)) + together + noise * noisy
    with_end = alike[:, who] * (spread + change * late)
    inverse = np.linalg.inv(covariance)
    misfit = (centred @ inverse @ centred + np.linalg.slogdet(covariance).logabsdet) / 2
    weights = np.exp(misfit.min() - misfit)
    means = with_end @ inverse @ centred
    mean = np.average(means, axis=0, weights=weights)
    doubts = alike * (spread + change) - with_end @ inverse @ with_end.mT
    doubts += (means - mean)[:, :, None] * (means - mean)[:, None, :]
    # Rounded, so that a last bit cannot change a choice between machines.
    return Estimates(mean.round(7), np.average(doubts, axis=0, weights=weights).round(10))


def _merged(seen: Sequence[Seen]) -> list[Seen]:
    """Folds that scored the same candidates count as one larger fold."""
    entrants: defaultdict[int, set[tuple[int, bool]]] = defaultdict(set)
    for one in seen:
        entrants[one.fold].add((one.candidate, one.late))
    stand_in = {frozenset(who): fold for fold, who in entrants.items()}
    groups: defaultdict[tuple[int, int, bool], list[Seen]] = defaultdict(list)
    for one in seen:
        groups[one.candidate, stand_in[frozenset(entrants[one.fold])], one.late].append(one)
    merged = []
    for where, group in groups.items():
        samples = sum(one.samples for one in group)
        merged.append(Seen(*where, samples, sum(one.samples * one.score for one in group) / samples))
    return merged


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
