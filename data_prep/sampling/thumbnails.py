"""A small grey copy of a whole scan, in which the audit looks for near copies whatever the study's size or crop."""

import math

import numpy as np
from PIL import Image

EDGES = {2: 96, 3: 32}  # by the number of axes
MOST_VOXELS_AVERAGED = 128  # along an axis


def image_thumbnail(image: Image.Image) -> np.ndarray:
    """Bytes, stretched to a square."""
    return np.asarray(image.convert("L").resize((EDGES[2],) * 2, Image.Resampling.BILINEAR))


def volume_thumbnail(voxels: np.ndarray) -> np.ndarray:
    """Bytes, stretched to a cube, and spanning the volume's own values."""
    steps = [math.ceil(length / MOST_VOXELS_AVERAGED) for length in voxels.shape]
    small = voxels[tuple(slice(None, None, step) for step in steps)].astype(np.float32)
    for length, step in zip(voxels.shape, steps, strict=True):
        cell = length / EDGES[3]
        distances = np.abs(np.arange(0, length, step)[:, None] + 0.5 - (np.arange(EDGES[3]) + 0.5) * cell)
        weights = np.maximum(1 - distances / max(cell, 1), 0).astype(np.float32)
        small = np.tensordot(small, weights / weights.sum(axis=0), axes=(0, 0))
    low, high = np.percentile(small, [0.1, 99.9])
    return np.rint(np.clip((small - low) / ((high - low) or 1), 0, 1) * 255).astype(np.uint8)
