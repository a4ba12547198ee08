"""ROC and precision-recall curves, and where the readers lie beside them."""

import numpy as np

from orchestrator.evaluation.cases import Arm, Cases
from orchestrator.evaluation.panels import Panel
from orchestrator.evaluation.statistics.across_folds import AlignedFolds
from orchestrator.evaluation.statistics.metrics import operating_points

GRID = np.linspace(0, 1, 201)


def mean_curve(cases: Cases, arm: Arm, metric: str, c: int) -> np.ndarray | None:
    """Sensitivity at each false positive rate of GRID, or precision at each recall. Its area is the estimate."""
    if metric == "auroc":
        curves, shares = [_roc(cases, arm, rows, c) for rows in cases.folds.values()], cases.fold_shares
    else:
        curves, shares = [_precision(cases, arm, repeat, c) for repeat, _ in cases.pooled.folds], np.ones(cases.repeats)
    defined = [curve for curve in curves if curve is not None]
    return np.average(defined, axis=0, weights=shares[[one is not None for one in curves]]) if defined else None


def _roc(cases: Cases, arm: Arm, rows: np.ndarray, c: int) -> np.ndarray | None:
    _, hits, misses = operating_points(cases.labels[rows] == c, arm.log_odds[rows, c])
    if not (hits[-1] and misses[-1]):
        return None
    return np.interp(GRID, np.r_[0, misses / misses[-1]], np.r_[0, hits / hits[-1]])


def _precision(cases: Cases, arm: Arm, repeat: int, c: int) -> np.ndarray | None:
    """The mean of small folds' own curves would put even a guess well above the line of chance."""
    if aligned := AlignedFolds.of(cases, arm, repeat, c):
        return aligned.precision_at(GRID)
    rows = cases.pooled.folds[repeat, 0]
    _, hits, misses = operating_points(cases.labels[rows] == c, arm.log_odds[rows, c])
    if not (hits[-1] and misses[-1]):
        return None
    return (hits / (hits + misses))[np.searchsorted(hits / hits[-1], np.maximum(GRID, 1e-9))]


def detected_classes(cases: Cases) -> list[int]:
    """The positive class, or with more than two each that occurs; none if only one occurs."""
    present = np.unique(cases.labels).tolist()
    return [] if len(present) < 2 else present if cases.positive is None else [cases.positive]


def prevalence(cases: Cases, c: int) -> float:
    """The precision of guessing."""
    return float(np.mean(cases.labels == c))


def reader_points(readers: list[Panel], c: int) -> dict[str, list[tuple[float, float]]]:
    """By group: the false and the true positive rate of each reader who saw cases in and outside the class."""
    points: dict[str, list[tuple[float, float]]] = {}
    for reader in readers:
        truth, said = reader.cases.labels == c, reader.answers.chosen == c
        if reader.kind == "reader" and 0 < truth.sum() < len(truth):
            points.setdefault(reader.group, []).append((said[~truth].mean(), said[truth].mean()))
    return points
