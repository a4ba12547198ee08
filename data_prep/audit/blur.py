"""Gaussian blur of thumbnails as products with small matrices, which is several times faster than a filter."""

from functools import cache

import numpy as np


def blurred(thumbnail: np.ndarray, width: float, edge: int) -> np.ndarray:
    """Resampled to `edge` points an axis. `width` is the Gaussian's, as a share of the thumbnail's edge."""
    weights, result = _weights(len(thumbnail), width, edge), thumbnail.astype(np.float32, copy=False)
    for _ in range(thumbnail.ndim):
        result = (result.reshape(len(result), -1).T @ weights).reshape(*result.shape[1:], edge)
    return result


def places(edge: int) -> np.ndarray:
    """Where the points of an axis lie, if it runs from -0.5 to 0.5."""
    return (np.arange(edge) + 0.5) / edge - 0.5


@cache
def _weights(length: int, width: float, edge: int) -> np.ndarray:
    weights = np.exp(-0.5 * ((places(length)[:, None] - places(edge)) / width) ** 2)
    weights[weights < 1e-6] = 0  # subnormal numbers are slow
    return (weights / weights.sum(axis=0)).astype(np.float32)
