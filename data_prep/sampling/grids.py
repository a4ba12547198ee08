"""Where the voxels of a volume's sample lie."""

import itertools
from dataclasses import dataclass

import numpy as np

from data_prep.readers.volume import Volume
from data_prep.settings import Preprocessing, Region

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Grid:
    affine: np.ndarray  # from a sample's indices to RAS mm
    shape: Shape

    def moved(self, pose: np.ndarray) -> "Grid":
        return Grid(pose @ self.affine, self.shape)


def box_grid(low: np.ndarray, high: np.ndarray, size: int | Shape) -> np.ndarray:
    """The affine from a sample's indices to the centres of equal cells that fill a box."""
    step = (high - low) / size
    grid = np.diag([*step, 1.0])
    grid[:3, 3] = low + step / 2
    return grid


def grid_around(centre: np.ndarray, shape: Shape, spacing: float | tuple[float, ...]) -> Grid:
    reach = np.multiply(shape, spacing) / 2
    return Grid(box_grid(centre - reach, centre + reach, shape), shape)


def region_grid(region: Region, shape: Shape, spacing: tuple[float, ...] | None = None) -> Grid:
    """In the template's mm. It fills the region's box, or else has this spacing around the box's centre."""
    low, high = np.array(region.min), np.array(region.max)
    affine = grid_around((low + high) / 2, shape, spacing).affine if spacing else box_grid(low, high, shape)
    if region.mirror:
        affine = affine @ np.array([[-1, 0, 0, shape[0] - 1], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]])
    return Grid(affine, shape)


def whole_grid(volume: Volume, preprocessing: Preprocessing) -> Grid:
    """Around the scan's centre. With no spacing, its voxels are the smallest cubes that hold the whole scan."""
    shape = preprocessing.shape
    if preprocessing.stretch:
        return Grid(volume.affine @ box_grid(np.full(3, -0.5), np.array(volume.voxels.shape) - 0.5, shape), shape)
    low, high = bounds(volume)
    return grid_around((low + high) / 2, shape, preprocessing.spacing or float(((high - low) / shape).max()))


def bounds(volume: Volume) -> tuple[np.ndarray, np.ndarray]:
    """The corners, in RAS mm, of the box that holds all of a scan."""
    corners = volume.places(np.array(list(itertools.product(*((-0.5, n - 0.5) for n in volume.voxels.shape)))))
    return corners.min(axis=0), corners.max(axis=0)
