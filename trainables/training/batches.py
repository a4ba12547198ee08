"""Which samples each step of an epoch sees, as positions in the training set."""

import itertools
import math

import numpy as np


def steps_per_epoch(samples: int, batch_size: int) -> int:
    """As many steps as a plain loader takes, unless that would leave batch normalisation a single sample."""
    return max(1, min(math.ceil(samples / batch_size), samples // 2))


def shuffled(samples: int, batch_size: int, rng: np.random.Generator) -> list[np.ndarray]:
    """Every sample once, in batches of near-equal size: a small last batch would make a noisy last step."""
    return np.array_split(rng.permutation(samples), steps_per_epoch(samples, batch_size))


def with_stand_ins(labelled: np.ndarray, batch_size: int, rng: np.random.Generator) -> list[np.ndarray]:
    """The batches that all labels would give, with labelled samples taking turns in the places of the others.

    A labelled sample thus meets the same step and the same augmentation at every label fraction. No batch holds a
    sample twice, which a contrastive loss would take for a perfect pair.
    """
    count, positions = int(labelled.sum()), np.where(labelled, np.cumsum(labelled) - 1, -1)
    drawn = [positions[places] for places in shuffled(len(labelled), batch_size, rng)]
    turns = itertools.cycle(rng.permutation(count).tolist())
    for batch in drawn:
        present = set(batch.tolist())
        for place in np.flatnonzero(batch < 0)[: count - np.count_nonzero(batch >= 0)]:
            batch[place] = stand_in = next(one for one in turns if one not in present)
            present.add(stand_in)
    return [batch[batch >= 0] for batch in drawn]


def balanced(
    labels: np.ndarray, batch_size: int, rng: np.random.Generator, epoch_size: int | None = None
) -> list[np.ndarray]:
    """Each class equally. A batch repeats a sample only if its class is too small to fill its share."""
    epoch_size = epoch_size or len(labels)
    steps = steps_per_epoch(epoch_size, batch_size)
    classes = np.unique(labels)
    # Two of a class at the least, so that every anchor has a positive.
    share = max(2, min(math.ceil(epoch_size / steps), len(labels)) // len(classes))
    columns = [np.resize(rng.permutation(np.flatnonzero(labels == label)), (steps, share)) for label in classes]
    return list(np.concatenate(columns, axis=1))
