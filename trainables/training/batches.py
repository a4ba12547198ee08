"""Which samples each step of an epoch sees, as positions in the training set."""

import math

import numpy as np


def steps_per_epoch(samples: int, batch_size: int) -> int:
    """As many steps as a plain loader takes, unless that would leave batch normalisation a single sample."""
    return max(1, min(math.ceil(samples / batch_size), samples // 2))


def shuffled(samples: int, batch_size: int, rng: np.random.Generator) -> list[np.ndarray]:
    """Every sample once, in batches of near-equal size: a small last batch would make a noisy last step."""
    return np.array_split(rng.permutation(samples), steps_per_epoch(samples, batch_size))


def balanced(labels: np.ndarray, batch_size: int, rng: np.random.Generator) -> list[np.ndarray]:
    """Each class equally. A batch repeats a sample only if its class is too small to fill its share."""
    steps = steps_per_epoch(len(labels), batch_size)
    classes = np.unique(labels)
    # Two of a class at the least, so that every anchor has a positive.
    share = max(2, math.ceil(len(labels) / steps) // len(classes))
    columns = [np.resize(rng.permutation(np.flatnonzero(labels == label)), (steps, share)) for label in classes]
    return list(np.concatenate(columns, axis=1))
