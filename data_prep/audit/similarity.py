"""Comparing a model's signatures of its training images with new ones, in any of an image's orientations."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from data_prep.sampling.signatures import FREQUENCIES

BLOCK = 1024


def signs_of(signatures: Sequence[str]) -> np.ndarray:
    """One row of 1 and -1 for each signature."""
    packed = np.frombuffer(bytes.fromhex("".join(signatures)), np.uint8).reshape(len(signatures), -1)
    return np.unpackbits(packed, axis=1).astype(np.float32) * 2 - 1


class Turn(NamedTuple):
    """One of a 2D image's eight orientations."""

    transposed: bool
    down: int
    across: int

    def of_signs(self, signs: np.ndarray) -> np.ndarray:
        square, frequencies = signs.reshape(-1, FREQUENCIES[2], FREQUENCIES[2]), np.arange(FREQUENCIES[2])
        flips = np.outer(self.down**frequencies, self.across**frequencies).astype(np.float32)
        return ((square.mT if self.transposed else square) * flips).reshape(signs.shape)


TURNS = [Turn(*turn) for turn in itertools.product((False, True), (1, -1), (1, -1))]


def least_difference(signs: np.ndarray, others: np.ndarray) -> np.ndarray:
    """For each row of `signs`, the share in which it differs from the most similar row of `others`."""
    agreements = [(signs[start : start + BLOCK] @ others.T).max(axis=1) for start in range(0, len(signs), BLOCK)]
    return (1 - np.concatenate(agreements) / signs.shape[1]) / 2
