"""A sample's size and spacing, from the scans' own, in the manner of nnU-Net."""

import math

import numpy as np

THICK_SLICES = 3  # an axis this many times coarser than the finest takes its finer scans' spacing
WHOLE_SHARE = 0.95


def usual_spacing(spacings: np.ndarray) -> np.ndarray:
    median = np.median(spacings, axis=0)
    return np.where(median > THICK_SLICES * median.min(), np.quantile(spacings, 0.1, axis=0), median)


def field_holding(extents: np.ndarray) -> np.ndarray:
    """Along each axis, the largest extent short of the outsized ones."""
    limit = np.maximum(1.5 * np.median(extents, axis=0), np.quantile(extents, WHOLE_SHARE, axis=0))
    return np.where(extents <= limit, extents, 0).max(axis=0)


def fitted(
    field: np.ndarray, spacing: np.ndarray, most_cells: int, step: int, least: int
) -> tuple[list[int], list[float]]:
    """A size, in multiples of `step`, and a spacing that hold the field. The finest axes are coarsened first."""
    finest = spacing.min()
    while True:
        edges = [float(f"{max(edge, finest):.2g}") for edge in spacing]
        size = [
            max(least, step * math.ceil(length / edge / step - 1e-3)) for length, edge in zip(field, edges, strict=True)
        ]
        if math.prod(size) <= most_cells:
            return size, edges
        finest *= 1.02
