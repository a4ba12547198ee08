"""A scan of any contrast as bands of intensity, some blend of which looks like the template.

Each band is a ramp between two intensities, so a blend is a map from the scan's intensities to the template's that
may rise and fall: bright fluid in T2 and bright bone in CT can both turn dark.
"""

import itertools

import numpy as np
from scipy import ndimage

from data_prep.readers.volume import Volume
from data_prep.registration.pyramid import Level, local_contrast, shrunk, some_values

BODY_QUANTILES = (0.05, 0.2, 0.4, 0.6, 0.8, 0.92, 0.99)
BELOW_AIR = -1100  # in CT, only padding lies lower
MARGIN = 5  # around a block, in units of the scale


class Bands:
    def __init__(self, scan: Volume) -> None:
        """`scan` is on an even grid, and no finer than is needed."""
        self._unscanned = scan.voxels < BELOW_AIR
        if self._unscanned.any() and not self._unscanned.all():
            self._unscanned = ndimage.maximum_filter(self._unscanned, 3)  # its edge is mixed with tissue
            # The nearest scanned values run on into it, or the edge would pass for skin.
            nearest = ndimage.distance_transform_cdt(self._unscanned, return_distances=False, return_indices=True)
            scan = Volume(scan.voxels[tuple(nearest)], scan.affine)
        values = some_values(scan)[::7]
        black, brightest = np.quantile(values, [0.02, 0.99])
        skin = min(values.clip(black, brightest).mean(), brightest)
        air = np.median(values[values <= max(skin, black)])
        edges = np.unique(np.array([air, (air + skin) / 2, *np.quantile(values[values >= skin], BODY_QUANTILES)], "f4"))
        self._scan, self._edges = scan, np.array(edges if len(edges) > 1 else [air, air + 1 + abs(air)], np.float32)

    def levels(self, scales: list[float]) -> list[Level]:
        """A level for each scale in mm, finest first."""
        return self._levels((slice(None),) * 3, self._scan.affine, scales)

    def level_around(self, places: np.ndarray, scale: float) -> Level:
        """Of the block that holds these places, in mm, as a fine level of the whole scan is slow to make."""
        indices, margin = self._scan.indices(places), MARGIN * scale / self._scan.spacing
        shape = np.array(self._scan.voxels.shape)
        low = np.clip(indices.min(axis=0) - margin, 0, shape - 1).astype(int)
        high = np.clip(indices.max(axis=0) + margin, low + 2, None).astype(int)
        affine = self._scan.affine.copy()
        affine[:3, 3] = self._scan.places(low)
        return self._levels(tuple(map(slice, low, high)), affine, [scale])[0]

    def _levels(self, block: tuple[slice, ...], affine: np.ndarray, scales: list[float]) -> list[Level]:
        # Split before shrinking, which mixes tissues.
        voxels, unscanned = self._scan.voxels[block], Volume(self._unscanned[block], affine)
        bands = [
            shrunk(Volume(np.clip((voxels - low) / (high - low), 0, 1), affine), scales[0])
            for low, high in itertools.pairwise(self._edges)
        ]
        levels = []
        for scale in scales:
            unscanned, *bands = (shrunk(volume, scale) for volume in (unscanned, *bands))
            contrast = local_contrast(np.stack([band.voxels for band in bands]), scale / unscanned.spacing)
            contrast[:, unscanned.voxels > 0.5] = np.nan
            body = bands[min(1, len(bands) - 1)].voxels * (1 - unscanned.voxels)
            levels.append(Level(Volume(body, unscanned.affine), contrast))
        return levels
