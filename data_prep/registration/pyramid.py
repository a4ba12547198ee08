"""A volume's local contrast at several scales, which is what registration compares."""

import functools
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from data_prep.readers.volume import Volume

BLUR, WINDOW = 0.5, 3.0  # Gaussian widths, in units of a level's scale
NOISE_FLOOR = 0.06  # contrast well below this share of the intensity range is not amplified


@dataclass(frozen=True)
class Level:
    brightness: Volume  # from 0 to 1
    contrast: np.ndarray  # against each voxel's surroundings, so that a bias field drops out


def pyramid(volume: Volume, scales: list[float]) -> list[Level]:
    """A level for each scale in mm, finest first."""
    volume = _stretched(shrunk(volume, scales[0]))
    levels = []
    for scale in scales:
        volume = shrunk(volume, scale)
        width = scale / volume.spacing
        sharp = ndimage.gaussian_filter(volume.voxels, BLUR * width, mode="nearest", truncate=3)
        detail = sharp - ndimage.gaussian_filter(sharp, WINDOW * width, mode="nearest", truncate=2)
        energy = ndimage.gaussian_filter(detail**2, WINDOW * width, mode="nearest", truncate=2)
        levels.append(Level(volume, detail / np.sqrt(energy + NOISE_FLOOR**2)))
    return levels


def shrunk(volume: Volume, millimetres: float) -> Volume:
    """Block means, with voxels of about this size where they were smaller."""
    voxels, affine = volume.voxels, volume.affine
    for axis in (2, 1, 0):  # the slowest axis first, as the first pass is the costly one
        factor = min(int(millimetres / volume.spacing[axis] + 0.35), voxels.shape[axis] // 4)
        if factor > 1:
            along = np.moveaxis(voxels, axis, 0)
            end = len(along) // factor * factor
            total = functools.reduce(np.add, (along[start:end:factor] for start in range(factor)))
            voxels = np.moveaxis(total / factor, 0, axis)
            step = np.eye(4)
            step[axis, axis], step[axis, 3] = factor, (factor - 1) / 2
            affine = affine @ step
    return Volume(voxels, affine)


def foreground(volume: Volume) -> np.ndarray:
    """Where the body is, in mm, one point a row."""
    return volume.places(np.argwhere(volume.voxels > volume.voxels.mean()))


def _stretched(volume: Volume) -> Volume:
    """Intensities from 0 to 1, with the brightest few clipped."""
    values = volume.voxels.ravel(order="K")[:: 1 + volume.voxels.size // 200_000]
    black, brightest = np.quantile(values, [0.02, 0.99])
    white = np.quantile(values[values >= min(values.clip(black, brightest).mean(), brightest)], 0.97)
    stretched = np.clip((volume.voxels - black) / (white - black or 1), 0, 1)
    return Volume(stretched.astype(np.float32), volume.affine)
