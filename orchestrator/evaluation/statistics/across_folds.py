"""One AUROC and one AUPRC from several folds, whose models each have a scale of their own.

Pooling the raw scores mixes those scales, which lowers both areas. Averaging the folds' own average precision raises it,
the more so the smaller they are. So samples are compared only within their fold, and what that tells is pooled.
"""

from collections.abc import Sequence

import numpy as np

from orchestrator.evaluation.statistics.metrics import areas, share_below


class AlignedFolds:
    """One class against the rest in one repeat. A fold that lacks either side does not count."""

    def __init__(self, truth: np.ndarray, scores: np.ndarray, folds: Sequence[np.ndarray], shares: np.ndarray) -> None:
        """`folds` holds each fold's positions in `truth` and `scores`, and `shares` how much it counts."""
        self._truth = truth
        # A sample's weight among its own side, and the share of its pairs with the other side that are out of order.
        weight, wrong, depth = np.zeros((3, len(truth)))
        prevalence = truth.mean()
        for rows, share in zip(folds, shares, strict=True):
            hits, misses = rows[truth[rows]], rows[~truth[rows]]
            if len(hits) and len(misses):
                weight[hits], weight[misses] = share / len(hits), share / len(misses)
                hits_below, misses_below = (share_below(scores[rows], scores[side]) for side in (hits, misses))
                wrong[rows] = np.where(truth[rows], 1 - misses_below, hits_below)
                # How far down its fold's order a sample would lie if the fold had the whole cohort's prevalence.
                depth[rows] = 1 - prevalence * hits_below - (1 - prevalence) * misses_below
        sides = np.stack([truth, ~truth]) * weight
        self._sums = np.vstack([sides, sides * wrong])
        self._weight = weight * np.where(truth, prevalence, 1 - prevalence)
        # Depths that no fold could tell apart are ties. A step ends at the prevalence, so a perfect order scores 1.
        self._level = -np.ceil((depth - prevalence) * max(map(len, folds)))

    def areas(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For weights of (samples, draws). With weights of 1, AUROC is the folds' mean, weighted by their shares."""
        hits, misses, wrong_hits, wrong_misses = self._sums.astype(weights.dtype) @ weights
        total, _, wrong, _ = self._sums.sum(1).tolist()
        with np.errstate(invalid="ignore"):
            # Each side's draw scales the share of wrong pairs. Resampling each fold's pairs anew would miss much of
            # the error where a fold has only two or three positives.
            auroc = 1 - (wrong_hits / hits) * (wrong_misses / misses) * (total / wrong if wrong else 0)
        return auroc, areas(self._truth, self._level, weights * self._weight.astype(weights.dtype)[:, None])[1]
