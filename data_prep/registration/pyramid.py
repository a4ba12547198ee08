"""A volume's local contrast at several scales, which is what registration compares."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from data_prep.readers.volume import Volume

BLUR, WINDOW = 0.5, 3.0  # Gaussian widths, in units of a level's scale
NOISE_FLOOR = 0.06  # contrast well below this share of the intensity range is not amplified


@dataclass(frozen=True)
class Level:
    brightness: Volume  # from 0 to 1
    contrast: np.ndarray  # against each voxel's surroundings, so that a bias field drops out; or a stack of such


def pyramid(volume: Volume, scales: list[float]) -> list[Level]:
    """A level for each scale in mm, finest first, of a volume that is shrunk to the first."""
    volume = _stretched(volume)
    levels = []
    for scale in scales:
        volume = shrunk(volume, scale)
        levels.append(Level(volume, local_contrast(volume.voxels[None], scale / volume.spacing)[0]))
    return levels


def local_contrast(stack: np.ndarray, width: np.ndarray) -> np.ndarray:
    """The detail of each volume in a stack, over the local strength of them all. `width` is the scale in voxels."""
    sharp = ndimage.gaussian_filter(stack, BLUR * width, mode="nearest", truncate=3, axes=(1, 2, 3))
    detail = sharp - ndimage.gaussian_filter(sharp, WINDOW * width, mode="nearest", truncate=2, axes=(1, 2, 3))
    energy = ndimage.gaussian_filter((detail**2).mean(axis=0), WINDOW * width, mode="nearest", truncate=2)
    return detail / np.sqrt(energy + NOISE_FLOOR**2)


def shrunk(volume: Volume, millimetres: float) -> Volume:
    """Block means on an even grid, with voxels of about this size where they were smaller."""
    voxels, affine = volume.voxels, volume.affine
    for axis in (2, 1, 0):  # the slowest axis first, as the first pass is the costly one
        factor = min(int(millimetres / volume.spacing[axis] + 0.35), voxels.shape[axis] // 4)
        if volume.uneven and axis == volume.uneven.axis:
            continue
        if factor > 1:
            along = np.moveaxis(voxels, axis, 0)
            end = len(along) // factor * factor
            total = along[:end:factor].astype(np.float32)
            for start in range(1, factor):
                total += along[start:end:factor]
            voxels = np.moveaxis(total / factor, 0, axis)
            step = np.eye(4)
            step[axis, axis], step[axis, 3] = factor, (factor - 1) / 2
            affine = affine @ step
    if volume.uneven:  # evened only now, when there is little left of it
        return shrunk(Volume(voxels, affine, uneven=volume.uneven).evened(), millimetres)
    return Volume(voxels.astype(np.float32, copy=False), affine)


def foreground(volume: Volume) -> np.ndarray:
    """Where the body is, in mm, one point a row."""
    return volume.places(np.argwhere(volume.voxels > volume.voxels.mean()))


def some_values(volume: Volume) -> np.ndarray:
    return volume.voxels.ravel(order="F")[:: 1 + volume.voxels.size // 200_000]


def _stretched(volume: Volume) -> Volume:
    """Intensities from 0 to 1, with the brightest few clipped."""
    values = some_values(volume)
    black, brightest = np.quantile(values, [0.02, 0.99])
    white = np.quantile(values[values >= min(values.clip(black, brightest).mean(), brightest)], 0.97)
    stretched = np.clip((volume.voxels - black) / (white - black or 1), 0, 1)
    return Volume(stretched.astype(np.float32), volume.affine)
