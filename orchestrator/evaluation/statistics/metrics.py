"""Every metric, in NumPy alone, for weighted samples.

`weights` is (samples,) for one value, or (samples, draws) for one value a draw. A bootstrap draw and a permutation are
both just weights, so the search, the tables and the tests of significance share one definition of each metric.
An undefined value is NaN. A class's own metric is keyed as `recall/2`.
"""

from itertools import groupby
from typing import Any

import numpy as np

from orchestrator.evaluation.probabilities import choose, log_odds

RANKING = ("auroc", "auprc")
COMPARED = (*RANKING, "accuracy", "f1_weighted", "balanced_accuracy", "f1_macro")
Values = dict[str, np.ndarray]


def score(metric: str, labels: np.ndarray, probabilities: np.ndarray, positive: int | None) -> float:
    """One of `COMPARED`; higher is better. NaN where it is undefined, as AUROC is when a class is absent."""
    if not len(labels) or not np.isfinite(probabilities).all():
        return np.nan
    weights = np.ones(len(labels))
    if metric in RANKING:
        return float(ranking_metrics(labels, log_odds(probabilities), weights, positive)[metric])
    chosen = choose(probabilities, positive)
    return float(choice_metrics(labels, chosen, weights, probabilities.shape[1], positive)[metric])


def ranking_metrics(
    labels: np.ndarray, scores: np.ndarray, weights: np.ndarray, positive: int | None, *, every_class: bool = False
) -> Values:
    """AUROC and average precision: of the positive class, or with none the macro mean of each against the rest."""
    ranked = ranked_classes(scores.shape[1], positive, every_class)
    return with_overall({c: areas(labels == c, scores[:, c], weights) for c in ranked}, positive)


def ranked_classes(classes: int, positive: int | None, every_class: bool) -> list[int]:
    return list(range(classes)) if every_class or positive is None else [positive]


def with_overall(by_class: dict[int, tuple[np.ndarray, np.ndarray]], positive: int | None) -> Values:
    """Each class's two areas by name, after the overall ones."""
    overall = np.mean(list(by_class.values()), axis=0) if positive is None else by_class[positive]
    own = {f"{name}/{c}": area for c, both in by_class.items() for name, area in zip(RANKING, both, strict=True)}
    return dict(zip(RANKING, overall, strict=True)) | own


def areas(truth: np.ndarray, scores: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """AUROC and average precision."""
    # One sweep down the scores serves all draws, and its running sums stay in the processor's cache.
    is_hit, level = truth.tolist(), scores.tolist()
    hits: Any = weights[0] * 0
    misses = inverted = precision = hits
    for _, tied in groupby(np.argsort(-scores, kind="stable").tolist(), key=level.__getitem__):
        gained, above = None, misses
        for row in tied:
            if is_hit[row]:
                gained = weights[row] if gained is None else gained + weights[row]
            else:
                misses = misses + weights[row]
        if gained is not None:
            hits = hits + gained
            inverted = inverted + gained * (misses if misses is above else (misses + above) / 2)
            precision = precision + gained * hits / (hits + misses + 1e-30)
    pairs = np.where(hits * misses > 0, hits * misses, np.nan)
    return 1 - inverted / pairs, precision / np.where(pairs > 0, hits, np.nan)


def choice_metrics(
    labels: np.ndarray, chosen: np.ndarray, weights: np.ndarray, classes: int, positive: int | None
) -> Values:
    """The metrics of a confusion matrix."""
    truth, said = labels == np.arange(classes)[:, None], chosen == np.arange(classes)[:, None]
    support, called, hits = np.split(np.vstack([truth, said, truth & said]).astype(weights.dtype) @ weights, 3)
    total = support.sum(0)
    rejections = total - support - called + hits
    with np.errstate(invalid="ignore", divide="ignore"):
        f1 = 2 * hits / np.maximum(support + called, 1e-30)
        by_class = {
            "recall": hits / support,
            "specificity": rejections / (total - support),
            "precision": hits / called,
            "f1": np.where(support > 0, f1, np.nan),
            "accuracy": (hits + rejections) / total,
        }
        values = {
            "accuracy": hits.sum(0) / total,
            "f1_weighted": (f1 * support).sum(0) / total,
            "balanced_accuracy": by_class["recall"].mean(0),
            "f1_macro": by_class["f1"].mean(0),
        }
    if positive is None:
        values["precision_macro"] = by_class["precision"].mean(0)
    else:
        values |= {"sensitivity": by_class["recall"][positive], "specificity": by_class["specificity"][positive]}
    return values | {f"{name}/{c}": each[c] for name, each in by_class.items() for c in range(classes)}


def brier(labels: np.ndarray, probabilities: np.ndarray, weights: np.ndarray, positive: int | None) -> np.ndarray:
    """The positive class's squared error (0 to 1); with more classes the sum over them (0 to 2)."""
    errors = (probabilities - np.eye(probabilities.shape[1])[labels]) ** 2
    each = errors.sum(1) if positive is None else errors[:, positive]
    with np.errstate(invalid="ignore"):
        return each.astype(weights.dtype) @ weights / weights.sum(0)


def operating_points(truth: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each distinct score from the highest down, with the true and the false positives at or above it."""
    levels = np.unique(scores)[::-1]
    hits, misses = (len(side) - np.searchsorted(np.sort(side), levels) for side in (scores[truth], scores[~truth]))
    return levels, hits, misses


def confusion_matrix(labels: np.ndarray, chosen: np.ndarray, classes: int) -> np.ndarray:
    return np.bincount(labels * classes + chosen, minlength=classes**2).reshape(classes, classes)


def kappa(first: np.ndarray, second: np.ndarray, classes: int) -> float:
    """Cohen's kappa."""
    counts = confusion_matrix(first, second, classes)
    chance, pairs = counts.sum(0) @ counts.sum(1), len(first) ** 2
    return float((np.trace(counts) * len(first) - chance) / (pairs - chance)) if chance < pairs else np.nan
