"""Calibration and threshold, fitted on inner predictions."""

import numpy as np

from data_prep.errors import InputError
from orchestrator.evaluation.statistics.metrics import operating_points
from orchestrator.storage.decision import Decision

SMALLEST_SLOPE = 0.01  # above zero, so that calibration never reverses or erases an order


def fit_decision(labels: np.ndarray, probabilities: np.ndarray, positive: int | None) -> Decision:
    classes = probabilities.shape[1]
    counts = np.bincount(labels, minlength=classes)
    if np.count_nonzero(counts) < 2:
        raise InputError("The inner predictions hold fewer than two classes, so nothing can be calibrated on them.")
    # Platt's softened targets keep the slope finite where the classes separate perfectly.
    doubt = 1 / (counts[labels, None] + 2)
    targets = np.where(np.eye(classes, dtype=bool)[labels], 1 - doubt, doubt / (classes - 1))
    features = _features(probabilities, positive)
    fitted = _fit_softmax(features, targets, offset=0.0)
    if fitted[0] < SMALLEST_SLOPE:
        rest = _fit_softmax(features[..., 1:], targets, offset=SMALLEST_SLOPE * features[..., 0])
        fitted = np.r_[SMALLEST_SLOPE, rest]
    if positive is None:
        return Decision(float(fitted[0]))
    return Decision(float(fitted[0]), float(fitted[1]), _youden(labels == positive, probabilities[:, positive]))


def apply_decision(
    decision: Decision, probabilities: np.ndarray, positive: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """The calibrated probabilities, and the class chosen for each sample."""
    features = _features(probabilities, positive)
    if positive is None:
        return np.exp(_log_softmax(features @ [decision.slope])), probabilities.argmax(1)
    assert decision.intercept is not None and decision.threshold is not None
    calibrated = np.exp(_log_softmax(features @ [decision.slope, decision.intercept]))
    above = probabilities[:, positive].astype(float) >= decision.threshold
    return calibrated, np.where(above, positive, 1 - positive)


def _features(probabilities: np.ndarray, positive: int | None) -> np.ndarray:
    """(samples, classes, parameters): what the slope multiplies and, for two classes, what the intercept does."""
    logs = np.log(np.maximum(probabilities.astype(float), 1e-30))
    if positive is None:
        return logs[..., None]
    return np.stack([logs, np.broadcast_to(np.arange(2) == positive, logs.shape)], axis=-1)


def _log_softmax(logits: np.ndarray) -> np.ndarray:
    return logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)


def _fit_softmax(features: np.ndarray, targets: np.ndarray, offset: np.ndarray | float) -> np.ndarray:
    """Minimise the cross-entropy by Newton's method; importing SciPy's optimisers takes longer than all these fits."""
    parameters = np.zeros(features.shape[-1])
    logs = _log_softmax(features @ parameters + offset)
    for _ in range(100):
        predicted, fit = np.exp(logs), (targets * logs).sum()
        centred = features - np.einsum("nc,ncp->np", predicted, features)[:, None]
        curvature = np.einsum("nc,ncp,ncq->pq", predicted, centred, centred) + 1e-9 * np.eye(len(parameters))
        step = np.linalg.solve(curvature, np.einsum("nc,ncp->p", targets - predicted, centred))
        if np.abs(step).max(initial=0) < 1e-6:
            break
        while (targets * (logs := _log_softmax(features @ (parameters + step) + offset))).sum() < fit:
            step /= 2
        parameters = parameters + step
    return parameters


def _youden(truth: np.ndarray, scores: np.ndarray) -> float:
    """The threshold with the largest sensitivity plus specificity, halfway to the next score down."""
    levels, hits, misses = operating_points(truth, scores.astype(float))
    best = np.argmax(hits * misses[-1] - misses * hits[-1])
    return float(levels[best : best + 2].mean())
