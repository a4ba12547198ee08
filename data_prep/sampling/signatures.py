"""Perceptual hashes for images and volumes alike: the signs of a sample's lowest cosine frequencies."""

import numpy as np

FREQUENCIES = {2: 16, 3: 8}  # along each axis, by the number of axes


def signature(pixels: np.ndarray) -> str:
    """Of one prepared sample, channels first. It survives compression, resizing and a change of brightness."""
    spectrum = pixels.mean(axis=0, dtype=np.float32)
    for length in spectrum.shape:
        frequencies = np.arange(FREQUENCIES[spectrum.ndim])
        cosines = np.cos(np.pi / length * np.outer(np.arange(length) + 0.5, frequencies))
        spectrum = np.tensordot(spectrum, cosines, axes=(0, 0))
    return np.packbits(spectrum > 0).tobytes().hex()
