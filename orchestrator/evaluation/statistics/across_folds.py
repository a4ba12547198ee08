"""One AUROC and one AUPRC from several folds, whose models each have a scale of their own.

Pooling the raw scores mixes those scales, which lowers both areas. Averaging small folds' average precision raises it,
and pooling their ranks lowers it. So a positive is compared only with its own fold's negatives, which tells at what
false positive rate it is found. Those rates make one ROC curve, and both areas come from that.
"""

from collections.abc import Sequence

import numpy as np

STEPS = 40  # of the false positive rate, on a log scale; more change AUPRC by under 0.001
NEAR_TOP = 4  # positives with at most this many negatives above them show how steeply the curve starts


class AlignedFolds:
    """One class against the rest in one repeat. A fold that lacks either side does not count."""

    def __init__(
        self, truth: np.ndarray, scores: np.ndarray, units: np.ndarray, folds: Sequence[np.ndarray], shares: np.ndarray
    ) -> None:
        """`folds` holds each fold's positions in the first three, and `shares` how much it counts."""
        self._prevalence = float(truth.mean())
        # For each sample: its weight among its side, the share of its pairs that are out of order, and how many of
        # its fold's negatives lie above it, lie above or level with it, and there are.
        self._weight, self._wrong, above, reached, negatives = np.zeros((5, len(truth)))
        for rows, share in zip(folds, shares, strict=True):
            hits, misses = rows[truth[rows]], rows[~truth[rows]]
            if len(hits) and len(misses):
                above[rows], reached[rows] = _counts_above(scores[rows], scores[misses])
                negatives[rows] = len(misses)
                self._weight[hits], self._weight[misses] = share / len(hits), share / len(misses)
                self._wrong[hits] = (above[hits] + reached[hits]) / (2 * len(misses))
                self._wrong[misses] = 1 - np.mean(_counts_above(scores[misses], scores[hits]), axis=0) / len(hits)
        self._sides = hits, misses = [np.flatnonzero((self._weight > 0) & side) for side in (truth, ~truth)]
        # A patient's samples that score alike mark out no more gaps than one would.
        alike = _design_effect((above + reached)[misses] / negatives[misses] - 1, units[misses])
        above, reached, negatives = above / alike, reached / alike, negatives / alike
        # Each sample is spread over the false positive rates that its fold cannot tell apart: for a positive, the gap
        # between two negatives. Where the curve starts as the rate to the power `steepness`, those found before any
        # negative crowd towards 0 in the same way, and the others lie `lead` of a gap earlier than an even spread.
        steepness = _steepness(reached[hits], self._weight[hits])
        lead = np.where(truth, max(1 - steepness, 0) / 2, 0)
        gaps = np.maximum(negatives + truth - lead, 1e-9)
        self._start, self._end = np.maximum(above - lead, 0) / gaps, (reached + truth - lead) / gaps
        self._power = np.where(truth & (reached == 0), steepness, 1)

    def areas(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For weights of (samples, draws). With weights of 1, AUROC is the folds' mean, weighted by their shares."""
        hits = self._sides[0]
        if not len(hits):
            return np.full(weights.shape[1], np.nan), np.full(weights.shape[1], np.nan)
        (wrong_hits, found), (wrong_misses, alarms) = (self._side_sums(side, weights) for side in self._sides)
        wrong = float(np.average(self._wrong[hits], weights=self._weight[hits]))
        odds = (1 - self._prevalence) / self._prevalence
        with np.errstate(invalid="ignore"):
            # Each side's draw scales the share of wrong pairs. Resampling each fold's pairs anew would miss much of
            # the error where a fold has only two or three positives.
            auroc = 1 - (wrong_hits / found[-1]) * (wrong_misses / alarms[-1]) * (1 / wrong if wrong else 0)
            midway = found[1:] + found[:-1]
            precision = midway / (midway + odds * (alarms[1:] + alarms[:-1]) + 1e-30)
            return auroc, (found[0] + (np.diff(found, axis=0) * precision).sum(0)) / found[-1]

    def _side_sums(self, side: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """In each draw: the side's wrong pairs, and how much of it is called positive at each rate from 0 to 1."""
        rates = np.r_[0, (self._prevalence / 1000) ** np.linspace(1, 0, STEPS)][:, None]
        called = np.clip((rates - self._start[side]) / (self._end - self._start)[side], 0, 1) ** self._power[side]
        sums = (np.vstack([self._wrong[side], called]) * self._weight[side]).astype(weights.dtype) @ weights[side]
        return sums[0], sums[1:]


def _counts_above(scores: np.ndarray, others: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each score: how many of `others` are higher, and how many are no lower."""
    ordered = np.sort(-others)
    return np.searchsorted(ordered, -scores, "left"), np.searchsorted(ordered, -scores, "right")


def _design_effect(deviations: np.ndarray, units: np.ndarray) -> float:
    """How many samples tell as much as one independent one."""
    apart = deviations @ deviations
    return max(round(float((np.bincount(units, deviations) ** 2).sum() / apart), 9), 1.0) if apart else 1.0


def _steepness(negatives_above: np.ndarray, weights: np.ndarray) -> float:
    """0 for a perfect model and 1 for guessing. With a power g, the counts up to k have the mean k g / (1 + g)."""
    near = negatives_above <= NEAR_TOP
    mean = float(np.average(negatives_above[near], weights=weights[near])) if near.any() else NEAR_TOP / 2
    return mean / max(NEAR_TOP - mean, 1e-9)
