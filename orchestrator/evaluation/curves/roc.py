"""ROC and precision-recall curves, and where the readers lie beside them."""

import numpy as np

from orchestrator.evaluation.cases import Arm, Cases
from orchestrator.evaluation.panels import Panel
from orchestrator.evaluation.statistics.metrics import operating_points

GRID = np.linspace(0, 1, 201)


def mean_curve(cases: Cases, arm: Arm, metric: str, c: int) -> np.ndarray | None:
    """The folds' mean sensitivity at each false positive rate of GRID, or their mean precision at each recall."""
    curves, shares = [], []
    for rows, share in zip(cases.folds.values(), cases.fold_shares, strict=True):
        _, hits, misses = operating_points(cases.labels[rows] == c, arm.log_odds[rows, c])
        if hits[-1] and misses[-1]:
            shares.append(share)
            if metric == "auroc":
                curves.append(np.interp(GRID, np.r_[0, misses / misses[-1]], np.r_[0, hits / hits[-1]]))
            else:
                curves.append((hits / (hits + misses))[np.searchsorted(hits / hits[-1], np.maximum(GRID, 1e-9))])
    return np.average(curves, axis=0, weights=shares) if curves else None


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
