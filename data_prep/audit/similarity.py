"""Comparing the signatures of samples, in any of an image's orientations."""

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
    """One of a 2D image's eight orientations. The default leaves any sample as it is."""

    transposed: bool = False
    down: int = 1
    across: int = 1

    def of_pixels(self, pixels: np.ndarray) -> np.ndarray:
        return (pixels.mT if self.transposed else pixels)[..., :: self.down, :: self.across]

    def of_signs(self, signs: np.ndarray) -> np.ndarray:
        square, frequencies = signs.reshape(-1, FREQUENCIES[2], FREQUENCIES[2]), np.arange(FREQUENCIES[2])
        flips = np.outer(self.down**frequencies, self.across**frequencies).astype(np.float32)
        return ((square.mT if self.transposed else square) * flips).reshape(signs.shape)


TURNS = [Turn(*turn) for turn in itertools.product((False, True), (1, -1), (1, -1))]


def closest(signs: np.ndarray, others: np.ndarray, groups: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """For each row of `signs`, the most similar row of `others` and the share of signs in which they differ.

    With `groups`, the two arrays are of the same samples, and rows of one group are not compared.
    """
    rows, agreements = [], []
    for start in range(0, len(signs), BLOCK):
        agreement = signs[start : start + BLOCK] @ others.T
        if groups is not None:
            agreement[groups[start : start + BLOCK, None] == groups] = -signs.shape[1]
        rows.append(agreement.argmax(axis=1))
        agreements.append(agreement.max(axis=1))
    return np.concatenate(rows), (1 - np.concatenate(agreements) / signs.shape[1]) / 2
