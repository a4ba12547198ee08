"""A study's template and the boxes of its regions."""

import itertools
from dataclasses import dataclass

import numpy as np

from data_prep.errors import InputError
from data_prep.readers.volume import Volume
from data_prep.sampling.crops import Crop, region_crop
from data_prep.sampling.grids import Shape
from data_prep.settings import DataSettings, Region


@dataclass(frozen=True)
class Template:
    volume: Volume
    regions: dict[str, Region]  # all as boxes, in order of their names

    def crop(self, box: Region, size: int | Shape, spacing: tuple[float, ...] | None = None) -> Crop:
        return region_crop(self.volume, np.eye(4), box, size, spacing)


def make_template(volume: Volume, region_image: Volume | None, settings: DataSettings) -> Template:
    template = Template(volume, {})
    for name, region in sorted(settings.regions.items()):
        box = _box_around(name, region, region_image) if region_image and region.label is not None else region
        if template.crop(box, 8).inside.mean() < settings.min_coverage:
            corners = _corners(volume)
            raise InputError(
                f"The region {name!r} lies mostly outside the template {settings.template}, which spans "
                f"{corners.min(axis=0).round().tolist()} to {corners.max(axis=0).round().tolist()} in RAS mm."
            )
        template.regions[name] = box
    return template


def _corners(volume: Volume) -> np.ndarray:
    return volume.places(np.array(list(itertools.product(*((0, length - 1) for length in volume.voxels.shape)))))


def _box_around(name: str, region: Region, labels: Volume) -> Region:
    indices = np.argwhere(np.rint(labels.voxels) == region.label)
    if not len(indices):
        values = [int(value) for value in np.unique(np.rint(labels.voxels))[:20]]
        raise InputError(f"The region {name!r} has the label {region.label}, but the region image holds {values}.")
    centres = labels.places(indices)
    half_voxel = np.abs(labels.affine[:3, :3]).sum(axis=1) / 2
    low, high = centres.min(axis=0) - half_voxel, centres.max(axis=0) + half_voxel
    return Region(min=low.tolist(), max=high.tolist(), mirror=region.mirror)
