"""A region of a registered scan or of the template, to judge and to show. It ignores the study's intensity rule."""

from dataclasses import dataclass

import numpy as np

from data_prep.readers.volume import Volume
from data_prep.sampling.grids import Shape, region_grid
from data_prep.sampling.intensity import scaled
from data_prep.sampling.resampling import Resampling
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


def region_crop(
    volume: Volume, pose: np.ndarray, region: Region, size: int | Shape, spacing: tuple[float, ...] | None = None
) -> Crop:
    """`pose` maps the template's mm to the scan's."""
    shape = (size,) * 3 if isinstance(size, int) else size
    resampling = Resampling(volume, region_grid(region, shape, spacing).moved(pose))
    values, inside = resampling.values(), resampling.inside
    padding = inside & ((values == 0) | np.isclose(values, values.min(), rtol=1e-6, atol=0))
    return Crop(scaled(values, inside, None), inside, padding)
