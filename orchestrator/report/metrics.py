"""The metrics by name, for one set of predictions. NumPy only, as the search calls it for every fit."""

from collections.abc import Callable

import numpy as np


def _auroc(truth: np.ndarray, scores: np.ndarray) -> float:
    positives, negatives = scores[truth], np.sort(scores[~truth])
    if not len(positives) or not len(negatives):
        return np.nan
    below = np.searchsorted(negatives, positives, "left") + np.searchsorted(negatives, positives, "right")
    return below.sum() / (2 * len(positives) * len(negatives))


def _auprc(truth: np.ndarray, scores: np.ndarray) -> float:
    positives = np.sort(scores[truth])
    if len(positives) in (0, len(scores)):
        return np.nan
    hits = len(positives) - np.searchsorted(positives, positives)
    return np.mean(hits / (len(scores) - np.searchsorted(np.sort(scores), positives)))


RANKING: dict[str, Callable[[np.ndarray, np.ndarray], float]] = {"auroc": _auroc, "auprc": _auprc}


def score(metric: str, labels: np.ndarray, probabilities: np.ndarray, positive: int | None) -> float:
    """Higher is better. NaN where the metric is undefined, as AUROC is when a class is absent."""
    classes = probabilities.shape[1]
    if not len(labels) or not np.isfinite(probabilities).all():
        return np.nan
    if metric in RANKING:
        scored = range(classes) if positive is None else [positive]
        return float(np.mean([RANKING[metric](labels == c, probabilities[:, c]) for c in scored]))
    chosen = probabilities.argmax(1)
    support = np.bincount(labels, minlength=classes)
    hits = np.bincount(labels[labels == chosen], minlength=classes)
    with np.errstate(invalid="ignore"):
        f1 = 2 * hits / (support + np.bincount(chosen, minlength=classes))
        return float(
            {
                "accuracy": hits.sum() / len(labels),
                "balanced_accuracy": np.mean(hits / support),
                "f1_weighted": np.nansum(f1 * support) / len(labels),
                "f1_macro": np.mean(np.where(support > 0, f1, np.nan)),
            }[metric]
        )
