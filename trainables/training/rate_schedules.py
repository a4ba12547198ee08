"""The learning rate as a function of the step alone, so that a resumed fit needs no scheduler's state."""

import math

from trainables.contract.settings import RateSchedule

_WARM_UP = 0.3


def rate_factor(schedule: RateSchedule, step: int, steps: int) -> float:
    """The share of the peak learning rate at a step, counted from 0."""
    if schedule == "constant":
        return 1.0
    if schedule == "cosine":
        return _descent(step / steps)
    done = (step + 0.5) / steps  # the middle of the step, so that a fit of one step still learns
    if done < _WARM_UP:
        return 1 - (1 - 1 / 25) * _descent(done / _WARM_UP)
    return _descent((done - _WARM_UP) / (1 - _WARM_UP))


def _descent(done: float) -> float:
    return (1 + math.cos(math.pi * done)) / 2
