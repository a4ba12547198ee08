"""Perceptual hashes for images and volumes alike: the signs of a sample's lowest cosine frequencies."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

FREQUENCIES = {2: 16, 3: 8}  # along each axis, by the number of axes
BLOCK = 1024


def signature(pixels: np.ndarray) -> str:
    """Of one prepared sample, channels first. It survives compression, resizing and a change of brightness."""
    spectrum = pixels.mean(axis=0, dtype=np.float32)
    for length in spectrum.shape:
        frequencies = np.arange(FREQUENCIES[spectrum.ndim])
        cosines = np.cos(np.pi / length * np.outer(np.arange(length) + 0.5, frequencies))
        spectrum = np.tensordot(spectrum, cosines, axes=(0, 0))
    return np.packbits(spectrum > 0).tobytes().hex()


def signs_of(signatures: Sequence[str]) -> np.ndarray:
    """One row of 1 and -1 for each signature."""
    packed = np.frombuffer(bytes.fromhex("".join(signatures)), np.uint8).reshape(len(signatures), -1)
    return np.unpackbits(packed, axis=1).astype(np.float32) * 2 - 1


def turned_and_flipped(signs: np.ndarray) -> Iterator[np.ndarray]:
    """The signs that 2D images would have in each of their eight orientations."""
    square = signs.reshape(len(signs), FREQUENCIES[2], FREQUENCIES[2])
    alternating = np.resize(np.array([1, -1], np.float32), FREQUENCIES[2])
    for turned, down, across in itertools.product((square, square.mT), (1, alternating[:, None]), (1, alternating)):
        yield (turned * down * across).reshape(signs.shape)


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
