"""Cutting a sample from a volume in one anti-aliased resampling."""

import itertools
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from data_prep.readers.volume import Volume
from data_prep.settings import Region


@dataclass(frozen=True)
class Crop:
    pixels: np.ndarray  # they span [-1, 1]; what lies outside the scan, and the whole of a blank crop, is -1
    inside: np.ndarray  # of the scan's grid
    padding: np.ndarray  # exactly zero or at the very lowest value, as left by reslicing, masking or defacing

    def coverage(self, on_template: "Crop") -> float:
        """The share that was scanned. Padding looks like air, so it counts where the template shows tissue."""
        tissue = on_template.pixels >= np.median(on_template.pixels[on_template.inside])
        tissue &= ~on_template.padding & on_template.inside
        scanned = (self.inside & ~self.padding)[tissue]
        return float(min(self.inside.mean(), scanned.mean() if tissue.any() else 1))


def box_grid(low: np.ndarray, high: np.ndarray, size: int) -> np.ndarray:
    """The affine from a sample's indices to the centres of size^3 equal cells that fill a box."""
    step = (high - low) / size
    grid = np.diag([*step, 1.0])
    grid[:3, 3] = low + step / 2
    return grid


def whole_crop(volume: Volume, size: int) -> np.ndarray:
    """A file that is a crop already, stretched to a cube."""
    return _resample(volume.voxels, box_grid(np.full(3, -0.5), np.array(volume.voxels.shape) - 0.5, size), size).pixels


def region_crop(volume: Volume, pose: np.ndarray, region: Region, size: int) -> Crop:
    """`pose` maps the template's mm to the scan's."""
    grid = box_grid(np.array(region.min), np.array(region.max), size)
    if region.mirror:
        grid = grid @ np.array([[-1, 0, 0, size - 1], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]])
    return _resample(volume.voxels, np.linalg.inv(volume.affine) @ pose @ grid, size)


def _resample(voxels: np.ndarray, to_voxels: np.ndarray, size: int) -> Crop:
    matrix, offset = to_voxels[:3, :3], to_voxels[:3, 3:]
    shape = np.array(voxels.shape)[:, None]
    places = matrix @ np.indices((size,) * 3).reshape(3, -1) + offset
    inside = ((places >= -0.5) & (places <= shape - 0.5)).all(axis=0)
    crop, padding = np.full(size**3, -1, np.float16), np.zeros(size**3, bool)
    if inside.any():
        # The blur that widens a source voxel's footprint to a sample voxel's.
        sigma = 0.5 * np.sqrt(np.maximum((matrix**2).sum(axis=1) - 1, 0))
        corners = matrix @ np.transpose(list(itertools.product((0, size - 1), repeat=3))) + offset
        low = np.maximum(corners.min(axis=1) - 4 * sigma - 1, 0).astype(int)
        high = (corners.max(axis=1) + 4 * sigma + 3).astype(int)
        block = ndimage.gaussian_filter(voxels[tuple(map(slice, low, high))], sigma, mode="nearest")
        values = ndimage.map_coordinates(block, places[:, inside] - low[:, None], float, order=1, mode="nearest")
        if (span := np.ptp(values)) > 1e-6 * np.abs(values).max():
            crop[inside] = 2 * (values - values.min()) / span - 1
        padding[inside] = (values == 0) | np.isclose(values, block.min(), rtol=1e-6, atol=0)
    return Crop(*(array.reshape((size,) * 3) for array in (crop, inside, padding)))
