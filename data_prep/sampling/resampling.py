"""A volume's values on a grid: a Gaussian blur against aliasing, then linear interpolation.

Both are linear and act on one axis at a time, so they make one matrix an axis. The scan passes through those matrices
a slab at a time, and is never copied whole.
"""

import functools
import math

import numpy as np
from scipy import ndimage

from data_prep.readers.volume import Volume
from data_prep.sampling.grids import Grid

SLAB_VOXELS = 2**19
MOST_NODES = 2**24  # at which the blurred scan is held, for a grid that lies askew to it
ASKEW = 1e-3  # in the scan's voxels, from one end of the grid to the other; less is a header's rounding

Limits = tuple[float, float]


def working_bytes(cells: int) -> int:
    """Beside the scan and its nodes: a slab, and the coordinates of a grid with that many cells."""
    return 16 * SLAB_VOXELS + 80 * cells


class Resampling:
    def __init__(self, volume: Volume, grid: Grid) -> None:
        self._volume, self._shape = volume, grid.shape
        to_voxels = np.linalg.inv(volume.affine) @ grid.affine
        matrix = np.where(np.abs(to_voxels[:3, :3]) * grid.shape < ASKEW, 0, to_voxels[:3, :3])
        np.fill_diagonal(matrix, to_voxels.diagonal()[:3])
        self._aligned = np.array_equal(matrix, np.diag(matrix.diagonal()))
        self._footprints = np.linalg.norm(matrix, axis=1)  # of a sample's voxel, along each of the scan's axes
        steps = np.indices(grid.shape, sparse=True)
        # The scan's indices at each of the grid's voxels. Where the axes are aligned, they stay one-dimensional.
        self._places = [
            sum((matrix[axis, other] * steps[other] for other in np.flatnonzero(matrix[axis])), to_voxels[axis, 3])
            for axis in range(3)
        ]
        if uneven := volume.uneven:
            self._places[uneven.axis] = uneven.indices(self._places[uneven.axis])

    @functools.cached_property
    def inside(self) -> np.ndarray:
        """Which of the grid's voxels lie in the scan. A scan thinner than one of them still fills one."""
        along = (
            np.abs(places - (length - 1) / 2) <= max(length, footprint) / 2 + 1e-6
            for places, length, footprint in zip(self._places, self._volume.voxels.shape, self._footprints, strict=True)
        )
        return np.broadcast_to(functools.reduce(np.logical_and, along), self._shape)

    def values(self, limits: Limits | None = None) -> np.ndarray:
        """Beyond the scan, its edge repeats.

        Voxels are clipped to `limits` before the blur, so that neither metal nor padding bleeds into its neighbours.
        """
        places = [np.clip(own, 0, n - 1) for own, n in zip(self._places, self._volume.voxels.shape, strict=True)]
        if self._aligned:
            return self._blurred([own.ravel() for own in places], limits)
        nodes = self._nodes([(math.floor(own.min()), math.ceil(own.max())) for own in places])
        among_nodes = [np.interp(own, at, np.arange(len(at))) for own, at in zip(places, nodes, strict=True)]
        coordinates = np.stack([np.broadcast_to(own, self._shape) for own in among_nodes])
        return ndimage.map_coordinates(self._blurred(nodes, limits), coordinates, order=1, mode="nearest")

    def _nodes(self, spans: list[tuple[int, int]]) -> list[np.ndarray]:
        """Every voxel within the spans; or, of a large scan, the fewer places that suffice once it is blurred."""
        for share in (0, 0.25, 0.5, 1):
            steps = np.maximum(share * self._footprints, 1)
            counts = [math.ceil((high - low) / step) + 1 for (low, high), step in zip(spans, steps, strict=True)]
            if math.prod(counts) <= MOST_NODES:
                break
        return [np.linspace(*span, count) for span, count in zip(spans, counts, strict=True)]

    def _blurred(self, nodes: list[np.ndarray], limits: Limits | None) -> np.ndarray:
        weights = [self._weights(axis, at) for axis, at in enumerate(nodes)]
        used = [slice(columns[0], columns[-1] + 1) for columns in (np.flatnonzero(own.any(axis=0)) for own in weights)]
        block = self._volume.voxels[tuple(used)]
        # Slabs are cut across the axis that is slowest in memory.
        order = np.argsort(-np.abs(block.strides), kind="stable")
        block = block.transpose(order)
        across, down, along = (weights[axis][:, used[axis]] for axis in order)
        blurred = np.zeros((len(across), len(down), len(along)))
        thickness = max(1, SLAB_VOXELS // max(block[0].size, blurred[0].size))
        for start in range(0, len(block), thickness):
            slab = block[start : start + thickness].astype(float)
            if limits:
                if padding := self._volume.padding:
                    slab[(slab >= padding[0]) & (slab <= padding[1])] = limits[0]
                slab.clip(*limits, out=slab)
            planes = down @ (slab @ along.T)
            shares = across[:, start : start + thickness]
            for row in np.flatnonzero(shares.any(axis=1)):
                blurred[row] += np.tensordot(shares[row], planes, 1)
        return blurred.transpose(np.argsort(order))

    def _weights(self, axis: int, nodes: np.ndarray) -> np.ndarray:
        """Each node's weights on the scan's voxels along an axis."""
        length, uneven = self._volume.voxels.shape[axis], self._volume.uneven
        footprints = np.full(len(nodes), self._footprints[axis])
        if uneven and uneven.axis == axis:
            footprints /= np.interp(nodes, np.arange(length), np.gradient(uneven.positions))
        # The blur that widens a scan voxel's footprint to a sample voxel's. Past twice the scan, more changes nothing.
        sigmas = np.clip(0.5 * np.sqrt(np.maximum(footprints**2 - 1, 0)), 1e-3, 2 * length)[:, None]
        radii = (4 * sigmas + 0.5).astype(int)
        taps = np.arange(-radii.max(), radii.max() + 2)
        kernels = np.exp(-0.5 * (taps / sigmas) ** 2) * (np.abs(taps) <= radii)
        kernels /= kernels.sum(axis=1, keepdims=True)
        beyond, below = np.modf(nodes[:, None])
        kernels += beyond * (np.roll(kernels, 1, axis=1) - kernels)
        cells = np.clip(below.astype(int) + taps, 0, length - 1) + length * np.arange(len(nodes))[:, None]
        return np.bincount(cells.ravel(), kernels.ravel(), len(nodes) * length).reshape(-1, length)
