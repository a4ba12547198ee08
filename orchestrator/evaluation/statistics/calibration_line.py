"""The calibration slope and intercept (Van Calster et al., BMC Medicine 17:230), with patients as the unit."""

import numpy as np
from scipy.special import expit, stdtrit

from orchestrator.evaluation.statistics.intervals import UNKNOWN, Interval
from orchestrator.evaluation.statistics.logistic import fit_softmax

ROUNDING = 0.005  # the most that a probability written as 0 is taken to be


def log_odds_of(probabilities: np.ndarray, c: int) -> np.ndarray:
    """One class's against the rest. A zero becomes half the smallest value, or it alone would decide the slope."""
    sides = np.stack([probabilities[:, c], np.delete(probabilities, c, axis=1).sum(1)]).astype(float)
    own, rest = np.log(np.where(sides > 0, sides, min(sides[sides > 0].min() / 2, ROUNDING)))
    return own - rest


def calibration_slope(truth: np.ndarray, log_odds: np.ndarray, patients: np.ndarray) -> Interval:
    """1 is ideal; below it, the probabilities are too extreme. Unknown where the classes do not overlap."""
    inside, outside = log_odds[truth], log_odds[~truth]
    if truth.all() or not truth.any() or inside.min() >= outside.max() or inside.max() <= outside.min():
        return UNKNOWN
    return _first_coefficient(truth, np.stack([log_odds, np.ones(len(truth))], axis=1), np.zeros(len(truth)), patients)


def calibration_intercept(truth: np.ndarray, log_odds: np.ndarray, patients: np.ndarray) -> Interval:
    """With the slope held at 1. 0 is ideal; below it, the probabilities are too high."""
    if truth.all() or not truth.any():
        return UNKNOWN
    return _first_coefficient(truth, np.ones((len(truth), 1)), log_odds, patients)


def _first_coefficient(truth: np.ndarray, design: np.ndarray, offset: np.ndarray, patients: np.ndarray) -> Interval:
    """Of a logistic regression. Its variance is Mancl and DeRouen's, from leaving out each patient in turn."""
    side = np.array([0.0, 1.0])
    fitted = fit_softmax(design[:, None] * side[:, None], np.stack([~truth, truth], 1) * 1.0, offset[:, None] * side)
    risk, count, size = expit(design @ fitted + offset), patients.max() + 1, len(fitted)
    pull, information = np.zeros((count, size)), np.zeros((count, size, size))
    np.add.at(pull, patients, design * (truth - risk)[:, None])
    np.add.at(information, patients, np.einsum("n,np,nq->npq", risk * (1 - risk), design, design))
    shifts = np.linalg.solve(information.sum(0) - information + 1e-12 * np.eye(size), pull[..., None])[:, 0, 0]
    reach = stdtrit(count - size, 0.975) * np.linalg.norm(shifts)
    return Interval(fitted[0], fitted[0] - reach, fitted[0] + reach)
