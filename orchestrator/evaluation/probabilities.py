"""How probabilities put samples in order, and how they choose a class."""

import numpy as np

SATURATED = 1e-4  # this near to 1, a probability has lost digits that the other classes' still hold


def log_odds(probabilities: np.ndarray) -> np.ndarray:
    """Each class against the rest. They order samples as the probabilities do, and also where those round to 1."""
    exact = np.asarray(probabilities, float)
    others = exact @ (1 - np.eye(exact.shape[1]))
    rest = np.where(exact > 1 - SATURATED, np.minimum(others, SATURATED), 1 - exact)
    with np.errstate(divide="ignore"):
        return np.log(exact) - np.log(rest)


def choose(probabilities: np.ndarray, positive: int | None) -> np.ndarray:
    """The class with the largest probability. A tie goes to the positive class, as it does at any threshold."""
    if positive is None:
        return probabilities.argmax(1)
    return np.where(probabilities[:, positive] >= probabilities[:, 1 - positive], positive, 1 - positive)
