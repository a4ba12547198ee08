"""Rising learning curves: the score at label fraction f is `level + slope * (1 - f**-exponent) / exponent`.

That is an inverse power law, written so that `level` is the score with all labels and `slope` its rise there for a
unit of log f. A slope is never negative, and no curve reaches past a score of 1 before `HORIZON`.
"""

from dataclasses import dataclass

import numpy as np

# A few fractions cannot tell these apart, so each stays possible as far as the scores allow.
EXPONENTS = np.geomspace(0.2, 1.5, 9)
# A score that is still climbing steadily flattens later than a power law that never passes 1 would have to.
HORIZON = 8.0


@dataclass(frozen=True, eq=False)
class PowerLaws:
    """One curve for each set of scores that was fitted."""

    level: np.ndarray
    slope: np.ndarray
    exponent: np.ndarray

    def at(self, fractions: np.ndarray | float) -> np.ndarray:
        """Shaped (*fractions' shape, curves)."""
        return np.maximum(self.level + self.slope * _rise(np.asarray(fractions)[..., None], self.exponent), 0)

    def reaching(self, score: np.ndarray) -> np.ndarray:
        """The smallest fraction with that score: 0 if every one has it, infinity if none."""
        with np.errstate(divide="ignore", invalid="ignore"):
            power = 1 - self.exponent * (score - self.level) / self.slope
            crossing = np.where(power > 0, np.abs(power) ** (-1 / self.exponent), np.inf)
        return np.where(self.slope > 1e-12, crossing, np.where(self.level >= score - 1e-12, 0, np.inf))


def fit_power_laws(fractions: np.ndarray, scores: np.ndarray, noise: float, lots: np.ndarray | float) -> PowerLaws:
    """Least squares for each column of `scores`, whose variance at fraction f is taken to be `noise**2 / f`.

    Each exponent is as probable as its fit is likely. A column's lot, from 0 to 1, picks among them: 0.5 is the median.
    """
    weights, exponents = fractions / fractions.sum(), EXPONENTS[:, None]
    rise = _rise(fractions, exponents)
    centre, mean = (rise @ weights)[:, None], weights @ scores
    slope = ((rise - centre) * weights) @ scores / ((rise - centre) ** 2 @ weights)[:, None]
    slope = np.maximum(slope, 0)
    level = mean - slope * centre
    # Where the curve would be above 1 at the horizon, the best one that is at 1 there.
    farthest = _rise(np.array(HORIZON), exponents)
    left = farthest - rise
    capped = np.maximum((left * weights) @ (1 - scores) / (left**2 @ weights)[:, None], 0)
    too_high = level + slope * farthest > 1
    slope, level = np.where(too_high, capped, slope), np.where(too_high, 1 - capped * farthest, level)

    misfit = fractions @ (scores - level[:, None] - slope[:, None] * rise[..., None]) ** 2
    odds = np.exp((misfit.min(axis=0) - misfit) / (2 * max(noise, 1e-6) ** 2)).cumsum(axis=0)
    chosen, columns = (odds < lots * odds[-1]).sum(axis=0), np.arange(scores.shape[1])
    return PowerLaws(level[chosen, columns], slope[chosen, columns], EXPONENTS[chosen])


def _rise(fractions: np.ndarray, exponents: np.ndarray) -> np.ndarray:
    return (1 - fractions**-exponents) / exponents
