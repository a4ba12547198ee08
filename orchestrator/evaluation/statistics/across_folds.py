"""One AUROC and one AUPRC from several folds, whose models each have a scale of their own.

Pooling the raw scores mixes those scales, which lowers both areas. Averaging small folds' average precision raises it,
and pooling their ranks lowers it. So a positive is compared only with its own fold's negatives, which tells at what
false positive rate it is found. Those rates make one ROC curve, and both areas come from that.
"""

from collections.abc import Sequence
from itertools import compress

import numpy as np

from orchestrator.evaluation.cases import Arm, Cases

STEPS = 40  # of the false positive rate, on a log scale; more hardly change AUPRC
NEAR_TOP = 4  # positives with at most this many negatives above them show how steeply the curve starts
DEPTHS = NEAR_TOP * np.array([0, 0.05, 0.12, 0.2, 0.3, 0.4, 0.5, 0.7])
UNSEEN = 1.09  # AUPRC's variance over that of its draws, in which no positive changes its gap; found by simulation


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
        self._rates = np.r_[0, (self._prevalence / 1000) ** np.linspace(1, 0, STEPS)][:, None]
        self._counts = above[hits], reached[hits], negatives[hits]
        self._spans = above[misses] / negatives[misses], reached[misses] / negatives[misses]

    @classmethod
    def of(cls, cases: Cases, arm: Arm, repeat: int, c: int) -> "AlignedFolds | None":
        """None where the repeat has one fold, and so nothing to align."""
        rows, own = cases.pooled.folds[repeat, 0], np.array([each == repeat for each, _ in cases.folds])
        places = [np.searchsorted(rows, fold) for fold in compress(cases.folds.values(), own)]
        if len(places) < 2:
            return None
        return cls(cases.labels[rows] == c, arm.log_odds[rows, c], cases.units[rows], places, cases.fold_shares[own])

    def areas(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For weights of (samples, draws). With weights of 1, AUROC is the folds' mean, weighted by their shares."""
        hits, misses = self._sides
        if not len(hits):
            return np.full(weights.shape[1], np.nan), np.full(weights.shape[1], np.nan)
        own, depths = self._weight[hits], self._depths()
        depth = _mean_depth(depths @ own)
        found = self._found(depth)
        of_hits = self._sums(hits, [self._wrong[hits], depths, found], weights)
        of_misses = self._sums(misses, [self._wrong[misses], self._called(*self._spans)], weights)
        wrong = float(np.average(self._wrong[hits], weights=own))
        with np.errstate(invalid="ignore"):
            # Each side's draw scales the share of wrong pairs. Resampling each fold's pairs anew would miss much of
            # the error where a fold has only two or three positives.
            auroc = 1 - (of_hits[0] / of_hits[-1]) * (of_misses[0] / of_misses[-1]) * (1 / wrong if wrong else 0)
            auprc = self._average_precision(of_hits[3:], of_misses[1:])
        # Each draw has a depth of its own, whose effect is read off the observed curve.
        curves = np.transpose([found @ own, *(self._found(each) @ own for each in DEPTHS)])
        observed, *effects = self._average_precision(curves, self._rates * own.sum())
        effect = np.interp(_mean_depth(of_hits[1:3]), DEPTHS, effects) - np.interp(depth, DEPTHS, effects)
        return auroc, observed + UNSEEN**0.5 * (np.clip(auprc + effect, 0, 1) - observed)

    def precision_at(self, recalls: np.ndarray) -> np.ndarray | None:
        """The precision-recall curve whose area is AUPRC."""
        hits = self._sides[0]
        if not len(hits):
            return None
        own = self._weight[hits] / self._weight[hits].sum()
        recall, precision = self._curve(self._found(_mean_depth(self._depths() @ own)) @ own, self._rates[:, 0])
        return precision[np.searchsorted(recall / recall[-1], np.maximum(recalls, 1e-9) - 1e-12)]

    def _depths(self) -> np.ndarray:
        """Which positives are near the top, and how deep. A fold with very few negatives is stretched to `NEAR_TOP`."""
        above, reached, negatives = self._counts
        near = reached <= NEAR_TOP
        return np.stack([near, near * (above + reached) / 2 * np.maximum(NEAR_TOP / negatives, 1)])

    def _found(self, depth: float | np.ndarray) -> np.ndarray:
        """Each positive is spread over the false positive rates that its fold cannot tell apart, between two negatives.

        A curve that starts as the rate to a power g gives a depth of `NEAR_TOP` g / (1 + g). Positives above every
        negative then crowd towards 0 in the same way, and the others lie `lead` of a gap earlier than an even spread.

        Where positives tie with negatives, a second block of rows says where each one's precision is read. As in
        average precision, that is at the end of its tie, since no threshold lies inside one.
        """
        above, reached, negatives = self._counts
        power = depth / max(NEAR_TOP - depth, 1e-9)
        lead = max(1 - power, 0) / 2
        gaps = negatives + 1 - lead
        start, end = np.maximum(above - lead, 0) / gaps, (reached + 1 - lead) / gaps
        found = self._called(start, end)
        found[:, reached == 0] **= power
        if not (tied := reached > above).any():
            return found
        read, last = found.copy(), (end - 1.5 / gaps, end - 0.5 / gaps)  # around the tie's last negative
        read[:, tied] = self._called(np.maximum(start, last[0])[tied], last[1][tied])
        return np.vstack([found, read])

    def _called(self, start: np.ndarray, end: np.ndarray) -> np.ndarray:
        """At each rate, how much of each sample is called positive, if it is spread evenly between these two."""
        return np.clip((self._rates - start) / (end - start), 0, 1)

    def _sums(self, side: np.ndarray, values: list[np.ndarray], weights: np.ndarray) -> np.ndarray:
        return (np.vstack(values) * self._weight[side]).astype(weights.dtype) @ weights[side]

    def _average_precision(self, found: np.ndarray, alarms: np.ndarray) -> np.ndarray:
        recall, precision = self._curve(found, alarms)
        return (np.diff(recall, axis=0, prepend=0) * precision).sum(0) / recall[-1]

    def _curve(self, found: np.ndarray, alarms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The positives counted up to each rate, and the precision of the step that ends there."""
        called, read = found[: len(alarms)], found[-len(alarms) :]
        midway, odds = called[1:] + called[:-1], (1 - self._prevalence) / self._prevalence
        precision = midway / (midway + odds * (alarms[1:] + alarms[:-1]) + 1e-30)
        return read, np.concatenate([np.ones_like(precision[:1]), precision])


def _counts_above(scores: np.ndarray, others: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each score: how many of `others` are higher, and how many are no lower."""
    ordered = np.sort(-others)
    return np.searchsorted(ordered, -scores, "left"), np.searchsorted(ordered, -scores, "right")


def _design_effect(deviations: np.ndarray, units: np.ndarray) -> float:
    """How many samples tell as much as one independent one."""
    apart = deviations @ deviations
    return max(round(float((np.bincount(units, deviations) ** 2).sum() / apart), 9), 1.0) if apart else 1.0


def _mean_depth(sums: np.ndarray) -> np.ndarray:
    """How many negatives lie above a positive near the top: 0 for a perfect model, half of `NEAR_TOP` for guessing."""
    return np.where(sums[0] > 0, sums[1] / (sums[0] + 1e-30), NEAR_TOP / 2)
