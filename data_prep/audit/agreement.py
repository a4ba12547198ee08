"""How well two thumbnails agree in their fine detail, once one is laid over the other."""

import math
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from data_prep.audit.blur import blurred, places

# These four are by the number of axes. Blurs are shares of the edge.
PASSES = {2: [(0.025, 24), (0.0125, 48)], 3: [(0.06, 12), (0.03, 20)]}  # the alignment's blur and grid
HOPELESS = {2: 0.3, 3: 0.75}  # an alignment that correlates less is given up
DETAIL = {2: 0.008, 3: 0.016}  # the blur of what is compared
TILES = {2: 8, 3: 4}  # along an axis

STEPS = 8
FAINTEST = 0.5  # detail, in grey levels of 255. Below it lies the noise of rounding and compression
IGNORED_SHARE = 0.38  # of the tiles: those that agree least, where a caption or a marker may lie
LEAST_OVERLAP = 0.5  # of the scan that shows less
WHOLE_DISCOUNT = 0.35  # of evidence, as a head's outline agrees with another's more than its tiles do


class Agreement(NamedTuple):
    correlation: float = 0
    evidence: float = 0  # its Fisher z, shrunk where little detail bears it out, as in a binary shape


def agreement(first: np.ndarray, second: np.ndarray, pose: np.ndarray) -> Agreement:
    """`pose` is roughly the affine matrix from places in the first to places in the second."""
    if abs(np.linalg.det(pose)) < 1:  # compare on the coarser of the two grids
        first, second, pose = second, first, np.linalg.inv(pose)
    for width, edge in PASSES[first.ndim]:
        pose, correlation = _aligned(first, second, pose, width, edge)
        if correlation < HOPELESS[first.ndim]:
            return Agreement()
    one, other, inside = _details(first, second, pose, DETAIL[first.ndim], len(first))
    if inside.mean() * max(1, abs(np.linalg.det(pose))) < LEAST_OVERLAP:
        return Agreement()
    by_tiles = _by_tiles(_levelled(one, inside), _levelled(other, inside), inside)
    if first.ndim == 2:
        return by_tiles
    # Much of a volume is air or blank, where noise spoils the tiles. A picture's frame would decide this measure.
    whole = float(_correlation(one.ravel(), other.ravel()))
    return max(by_tiles, Agreement(whole, _fisher(whole) - WHOLE_DISCOUNT), key=lambda own: own.evidence)


def _by_tiles(one: np.ndarray, other: np.ndarray, inside: np.ndarray) -> Agreement:
    one, other = _tiles(one), _tiles(other)
    detailed = (_tiles(inside).mean(axis=1) >= 0.5) & (np.maximum((one**2).mean(axis=1), (other**2).mean(axis=1)) > 0.1)
    if not detailed.any():
        return Agreement()
    correlation = float(np.quantile(_correlation(one, other)[detailed], IGNORED_SHARE))
    share = float(detailed.mean())
    # With detail in under half of its tiles a scan may be a mere outline, and outlines are easily made to fit.
    return Agreement(correlation, _fisher(correlation) * math.sqrt(share) * min(max(2 * share, 0.5), 1))


def _aligned(
    first: np.ndarray, second: np.ndarray, pose: np.ndarray, width: float, edge: int
) -> tuple[np.ndarray, float]:
    """Inverse compositional Lucas-Kanade. An image may also be tilted; a volume is only shifted and stretched."""
    axes = first.ndim
    one, other, overlap = _details(first, second, pose, width, edge)
    fixed, moving = _levelled(one, overlap), _levelled(other, overlap)
    free = np.ones((axes, axes + 1), bool) if axes == 2 else np.c_[np.eye(axes, dtype=bool), np.ones(axes, bool)]
    slopes = np.reshape(np.gradient(fixed, 1 / edge), (axes, 1, -1))
    effects, laid, shift = (slopes * _grid(axes, edge))[free], moving, np.eye(axes + 1)
    for _ in range(STEPS):
        errors = (laid - fixed).ravel()
        weighted = effects * (overlap.ravel() / (1 + 4 * errors**2))
        step = np.zeros_like(pose)
        step[:-1][free] = np.linalg.solve(weighted @ effects.T + np.eye(len(effects)), weighted @ errors)
        shift = shift @ np.linalg.inv(np.eye(axes + 1) + 1.5 * step.clip(-0.1, 0.1))
        laid = _laid(moving, shift, edge)[0]
        if np.abs(step).max() < 0.03 / edge:
            break
    return pose @ shift, float(_correlation(laid[overlap], fixed[overlap]))


def _details(
    first: np.ndarray, second: np.ndarray, pose: np.ndarray, width: float, edge: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each scan's detail on the first's grid, and their overlap. A border around one of them leaves no trace."""
    fine = min(2 * edge, len(first)) if first.ndim == 2 else max(edge, 16)
    if fine < len(first):
        first, second = (blurred(side, 0.4 / fine, fine) for side in (first, second))
    second, inside = _laid(second.astype(np.float32), pose, fine)
    covers = [blurred(inside, own, edge) + 1e-6 for own in (width, 2.5 * width)]
    overlap = covers[0] > 0.9
    one, other = (
        (blurred(side, width, edge) / covers[0] - blurred(side, 2.5 * width, edge) / covers[1]) * overlap
        for side in (first * inside, second * inside)
    )
    return one, other, overlap


def _levelled(detail: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """Squeezed into (-1, 1), so that a frame's or a letter's sharp edge counts no more than faint texture."""
    return detail / np.sqrt(detail**2 + max(FAINTEST, 0.5 * np.abs(detail).sum() / (inside.sum() + 1)) ** 2)


def _laid(values: np.ndarray, pose: np.ndarray, edge: int) -> tuple[np.ndarray, np.ndarray]:
    """The values where `pose` takes the points of a grid, and which of those lie inside."""
    points = (pose[:-1] @ _grid(values.ndim, edge)).reshape(-1, *[edge] * values.ndim)
    laid = ndimage.map_coordinates(values, (points + 0.5) * len(values) - 0.5, order=1, mode="nearest")
    return laid, (np.abs(points) < 0.5).all(axis=0)


@cache
def _grid(axes: int, edge: int) -> np.ndarray:
    return np.vstack([places(edge)[np.indices((edge,) * axes).reshape(axes, -1)], np.ones(edge**axes)])


def _tiles(values: np.ndarray) -> np.ndarray:
    """A row for each tile."""
    axes, count = values.ndim, TILES[values.ndim]
    cut = values.reshape((count, len(values) // count) * axes)
    return cut.transpose(*range(0, 2 * axes, 2), *range(1, 2 * axes, 2)).reshape(count**axes, -1)


def _correlation(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Along the last axis, of values about 0."""
    return np.vecdot(one, other) / np.sqrt(np.vecdot(one, one) * np.vecdot(other, other) + 1e-9)


def _fisher(correlation: float) -> float:
    return math.atanh(min(max(correlation, 0), 0.9999))
