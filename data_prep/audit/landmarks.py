"""A thumbnail's landmarks: bright and dark blobs, each described alike however the scan is cut, scaled or turned.

They are the extrema of a difference of Gaussians (Lowe, IJCV 2004), in two dimensions or three.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from data_prep.audit.blur import blurred

MOST_LANDMARKS = 40
DESCRIPTION_LENGTH = 32
LEVEL_RATIO = 2 ** (1 / 3)
FAINTEST = 0.3  # in grey levels of 255


class _Scales(NamedTuple):
    grid: int  # points an axis
    finest: float  # the first level's blur, as a share of the edge
    levels: int
    patch: int  # points an axis of what describes a landmark
    reach: float  # of that patch, in widths of the landmark


SCALES = {2: _Scales(48, 0.016, 10, 7, 4.0), 3: _Scales(24, 0.028, 7, 4, 2.6)}


class Landmarks(NamedTuple):
    places: np.ndarray  # each axis runs from -0.5 to 0.5
    widths: np.ndarray
    turns: np.ndarray  # matrices that flip and swap the thumbnail's axes into the landmark's own
    descriptions: np.ndarray  # of length 1. The first is of the whole thumbnail


def landmarks(thumbnail: np.ndarray) -> Landmarks:
    axes, scales = thumbnail.ndim, SCALES[thumbnail.ndim]
    widths = scales.finest * LEVEL_RATIO ** np.arange(scales.levels)
    levels = np.stack([blurred(thumbnail, width, scales.grid) for width in widths.tolist()])
    whole = np.log(0.4 / scales.reach / scales.finest) / np.log(LEVEL_RATIO)
    found = np.vstack([[whole, *[(scales.grid - 1) / 2] * axes], _peaks(np.abs(np.diff(levels, axis=0)))])
    widths = scales.finest * LEVEL_RATIO ** found[:, 0]

    offsets, to_description = _patch(axes)
    level = np.clip(np.rint(found[:, 0]) - 1, 0, scales.levels - 1)

    def patches(turns: np.ndarray) -> np.ndarray:
        points = found[:, 1:, None] + (widths * scales.grid)[:, None, None] * (turns.mT @ offsets)
        at = [np.broadcast_to(level[:, None], points[:, 0].shape), *points.swapaxes(0, 1)]
        return ndimage.map_coordinates(levels, at, order=1, mode="nearest")

    # Turned so that the patch brightens along every axis, and most along the first.
    slopes = patches(np.eye(axes)) @ offsets.T
    turns = np.eye(axes)[np.argsort(-np.abs(slopes))] * np.where(slopes < 0, -1, 1)[:, None]
    descriptions = patches(turns) @ to_description
    descriptions /= np.linalg.norm(descriptions, axis=1, keepdims=True) + 1e-3
    centres = (found[:, 1:] + 0.5) / scales.grid - 0.5
    return Landmarks(
        centres.astype(np.float32), widths.astype(np.float32), turns.astype(np.int8), descriptions.astype(np.float16)
    )


def _peaks(contrast: np.ndarray) -> np.ndarray:
    """The strongest local maxima, a row each, placed between grid points by a parabola."""
    highest = contrast
    for _ in range(contrast.ndim):
        highest = np.moveaxis(np.maximum(np.maximum(highest[:-2], highest[2:]), highest[1:-1]), 0, -1)
    inner = contrast[(slice(1, -1),) * contrast.ndim]
    at = np.argwhere((inner == highest) & (inner > FAINTEST)) + 1
    at = at[np.argsort(-contrast[tuple(at.T)], kind="stable")[:MOST_LANDMARKS]]
    steps = np.eye(contrast.ndim, dtype=int)
    before, after = (contrast[tuple(np.moveaxis(at[:, None] + side * steps, -1, 0))] for side in (-1, 1))
    return at + (after - before) / (2 * (2 * contrast[tuple(at.T)][:, None] - before - after) + 1e-6)


@cache
def _patch(axes: int) -> tuple[np.ndarray, np.ndarray]:
    """A patch's points, and the matrix that gives its lowest cosine frequencies, weighted to count about equally."""
    side, reach = SCALES[axes].patch, SCALES[axes].reach
    indices = np.indices((side,) * axes).reshape(axes, -1)
    frequency = np.linalg.norm(indices, axis=0)
    kept = np.argsort(frequency, kind="stable")[1 : DESCRIPTION_LENGTH + 1]
    cosines = np.cos(np.pi / side * (indices[:, :, None] + 0.5) * indices[:, None, kept]).prod(axis=0)
    return (2 * indices / (side - 1) - 1) * reach, cosines / np.linalg.norm(cosines, axis=0) * frequency[kept] ** 1.5
