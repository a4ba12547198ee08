"""Telling which of a cohort's measurements are unusual."""

import numpy as np

FENCE = 3  # interquartile ranges: Tukey's "far out"
FEWEST = 4


def is_unusual(values: np.ndarray, least: float) -> np.ndarray:
    """In each column: far out, and more than `least` from the median, which matters where nearly all are equal."""
    if len(values) < FEWEST:
        return np.zeros(values.shape, bool)
    low, high = np.quantile(values, 0.25, axis=0, method="higher"), np.quantile(values, 0.75, axis=0, method="lower")
    reach = FENCE * (high - low)
    return ((values < low - reach) | (values > high + reach)) & (np.abs(values - np.median(values, axis=0)) > least)


def has_unusual_lengths(lengths: np.ndarray) -> np.ndarray:
    """For each row of lengths, such as a voxel's edges. They are compared as ratios."""
    return is_unusual(np.log(lengths), np.log(1.5)).max(axis=1)


def dimensions(lengths: np.ndarray | list[float] | tuple[float, ...]) -> str:
    return " x ".join(f"{length:.0f}" if length >= 100 else f"{length:.3g}" for length in lengths)
