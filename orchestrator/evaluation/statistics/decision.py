"""Calibration and threshold, fitted on inner predictions."""

import numpy as np

from data_prep.errors import InputError
from orchestrator.evaluation.statistics.logistic import fit_softmax, log_softmax
from orchestrator.evaluation.statistics.metrics import operating_points
from orchestrator.storage.decision import Decision

SMALLEST_SLOPE = 0.01  # above zero, so that calibration never reverses or erases an order


def fit_decision(
    labels: np.ndarray, probabilities: np.ndarray, positive: int | None, target_sensitivity: float | None = None
) -> Decision:
    """For two classes, the threshold aims at `target_sensitivity`, or without one is Youden's."""
    if np.count_nonzero(np.bincount(labels)) < 2:
        raise InputError("The inner predictions hold fewer than two classes, so nothing can be calibrated on them.")
    fitted = fit_slope(_features(probabilities, positive), labels)
    if positive is None:
        return Decision(float(fitted[0]))
    threshold = _threshold(labels == positive, probabilities[:, positive], target_sensitivity)
    return Decision(float(fitted[0]), float(fitted[1]), threshold, target_sensitivity)


def fit_slope(features: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The parameters for features (samples, classes, parameters). The first is a slope, and stays above zero."""
    classes = features.shape[1]
    # Platt's softened targets keep the slope finite where the classes separate perfectly.
    doubt = 1 / (np.bincount(labels)[labels, None] + 2)
    targets = np.where(np.eye(classes, dtype=bool)[labels], 1 - doubt, doubt / (classes - 1))
    fitted = fit_softmax(features, targets, offset=0.0)
    if fitted[0] >= SMALLEST_SLOPE:
        return fitted
    return np.append(SMALLEST_SLOPE, fit_softmax(features[..., 1:], targets, offset=SMALLEST_SLOPE * features[..., 0]))


def apply_decision(
    decision: Decision, probabilities: np.ndarray, positive: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """The calibrated probabilities, and the class chosen for each sample."""
    features = _features(probabilities, positive)
    if positive is None:
        return np.exp(log_softmax(features @ [decision.slope])), probabilities.argmax(1)
    assert decision.intercept is not None and decision.threshold is not None
    calibrated = np.exp(log_softmax(features @ [decision.slope, decision.intercept]))
    above = probabilities[:, positive].astype(float) >= decision.threshold
    return calibrated, np.where(above, positive, 1 - positive)


def _features(probabilities: np.ndarray, positive: int | None) -> np.ndarray:
    """(samples, classes, parameters): what the slope multiplies and, for two classes, what the intercept does."""
    logs = np.log(np.maximum(probabilities.astype(float), 1e-30))
    if positive is None:
        return logs[..., None]
    return np.stack([logs, np.broadcast_to(np.arange(2) == positive, logs.shape)], axis=-1)


def _threshold(truth: np.ndarray, scores: np.ndarray, target_sensitivity: float | None) -> float:
    """Halfway from the best score to the next one down."""
    levels, hits, misses = operating_points(truth, scores.astype(float))
    if target_sensitivity is None:
        best = np.argmax(hits * misses[-1] - misses * hits[-1])
    else:
        # A new case outscores the k-th highest of n with chance k / (n + 1), so k / n would fall short of the target.
        best = np.searchsorted(hits, min(target_sensitivity * (hits[-1] + 1) - 1e-9, hits[-1]))
    return float(levels[best : best + 2].mean())
