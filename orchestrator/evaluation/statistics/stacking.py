"""An ensemble's weights, from its members' inner probabilities, which are (members, samples, classes)."""

from collections.abc import Sequence

import numpy as np

from orchestrator.evaluation.statistics.decision import fit_slope
from orchestrator.evaluation.statistics.logistic import log_softmax
from orchestrator.storage.blend import SMALLEST_PROBABILITY, Term

RIDGE = 4.0  # shares the weight among members that agree
LASSO = 3.0  # gives none to a member that helps no more than chance would
SD_PER_MEDIAN = 1.48  # of the absolute deviations, in a normal distribution
CONSTANT = 1e-6  # scores that vary less are rounding
# How far a metric's best choice of class leans from the classes' shares towards equal ones.
BALANCE = {"balanced_accuracy": 1.0, "f1_macro": 0.5}


def fit_blend(labels: np.ndarray, members: np.ndarray, folds: np.ndarray, metric: str) -> list[Term]:
    """`folds` tells apart the inner models."""
    count, _, classes = members.shape
    logs = _centred_logs(members)
    centres = logs.mean(1, keepdims=True)
    # Only a confident member has outliers. A timid one stays linear, as its refit may shift by many of its own SDs.
    scales = np.maximum(SD_PER_MEDIAN * np.median(np.abs(_within(logs, folds)), (1, 2), keepdims=True), 1)
    scores = np.arcsinh((logs - centres) / scales)
    spreads = _within(scores, folds).std((1, 2))
    units = np.where(spreads > CONSTANT, 1 / np.maximum(spreads, CONSTANT), 0)
    weights = _weights(labels, _within(scores, folds) * units[:, None, None])
    if not weights.any():  # nothing tells the members apart
        weights = (units > 0) * 1.0 if units.any() else np.ones(count)
    weights = weights / weights.sum()
    slope, offsets = _calibration(labels, np.tensordot(weights * units, scores, 1))
    offsets -= BALANCE.get(metric, 0) * np.log(np.bincount(labels, minlength=classes) + 1)
    return [
        Term(float(weight), float(slope * weight * unit), scale.item(), centre[0].tolist(), (weight * offsets).tolist())
        for weight, unit, scale, centre in zip(weights, units, scales, centres, strict=True)
    ]


def blend(terms: Sequence[Term], members: np.ndarray) -> np.ndarray:
    """The ensemble's probabilities. Each sample's depend on that sample alone."""
    parts = [
        term.factor * np.arcsinh((logs - term.centre) / term.scale) + term.offset
        for term, logs in zip(terms, _centred_logs(members), strict=True)
    ]
    return np.exp(log_softmax(np.sum(parts, axis=0)))


def cross_blended(
    labels: np.ndarray, members: np.ndarray, folds: np.ndarray, groups: np.ndarray, metric: str
) -> np.ndarray:
    """The ensemble's own inner predictions: each group's come from weights that were fitted on the other groups."""
    probabilities = np.empty(members.shape[1:])
    for group in np.unique(groups):
        own = groups == group
        terms = fit_blend(labels[~own], members[:, ~own], folds[~own], metric)
        probabilities[own] = blend(terms, members[:, own])
    return probabilities


def without_leans(labels: np.ndarray, member: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """One member's inner probabilities, with each inner model's lean to a class replaced by their average's.

    A timid network's leans can be many times its spread, and would flatten the whole ensemble's calibration.
    """
    logs, count = _centred_logs(member), folds.max() + 1
    # Beside the classes' own effects, so that a fold with more of one class is not taken to lean.
    design = np.hstack([np.eye(count)[folds], np.eye(member.shape[1])[labels]])
    leans = np.linalg.lstsq(design, logs, rcond=None)[0][:count]
    return np.exp(log_softmax(logs - leans[folds] + leans.mean(axis=0)))


def _centred_logs(members: np.ndarray) -> np.ndarray:
    logs = np.log(np.maximum(members.astype(float), SMALLEST_PROBABILITY))
    return logs - logs.mean(-1, keepdims=True)


def _within(scores: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """Each inner model leans to some class in a way of its own, which says nothing of how well it orders samples."""
    centred = scores.copy()
    for fold in np.unique(folds):
        centred[:, folds == fold] -= scores[:, folds == fold].mean(1, keepdims=True)
    return centred


def _weights(labels: np.ndarray, scores: np.ndarray) -> np.ndarray:
    from scipy.optimize import minimize

    count, _, classes = scores.shape
    truth, flat = np.eye(classes)[labels], scores.reshape(count, -1)

    def loss(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        weights, offsets = parameters[:count], parameters[count:]
        logs = log_softmax((weights @ flat).reshape(truth.shape) + offsets)
        errors = np.exp(logs) - truth
        value = RIDGE / 2 * weights @ weights + LASSO * weights.sum() - (truth * logs).sum()
        return value, np.concatenate([flat @ errors.ravel() + RIDGE * weights + LASSO, errors.sum(0)])

    start = np.concatenate([np.zeros(count), np.log(truth.sum(0) + 1)])
    bounds = [(0, None)] * count + [(None, None)] * classes
    return np.asarray(minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds).x[:count])


def _calibration(labels: np.ndarray, scores: np.ndarray) -> tuple[float, np.ndarray]:
    """One slope, and an offset a class. They undo the penalties' shrinking, and any member's balanced training."""
    samples, classes = scores.shape
    offsets = np.broadcast_to(np.eye(classes)[:, 1:], (samples, classes, classes - 1))
    slope, *fitted = fit_slope(np.concatenate([scores[..., None], offsets], axis=-1), labels)
    return slope, np.array([0.0, *fitted])
