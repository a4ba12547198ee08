"""A study's template and the boxes of its regions."""

import itertools
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from data_prep.cohort.cache import Cache, key_of
from data_prep.cohort.prepared import REGION_IMAGE_FILE, TEMPLATE_FILE
from data_prep.errors import InputError
from data_prep.memory_budget import MemoryBudget, explaining_shortage
from data_prep.readers.volumes import Volume, read_volume, write_nifti
from data_prep.settings import DataSettings, Region


@dataclass(frozen=True)
class Template:
    volume: Volume
    regions: dict[str, Region]  # all as boxes
    copies: dict[str, Path]  # the template and the region image as bare NIfTI files, without a scanner's tags

    def copy_to(self, folder: Path) -> None:
        for name, copy in self.copies.items():
            shutil.copyfile(copy, folder / name)


def template_key(settings: DataSettings, cache: Cache) -> str:
    """Changes with the template and the regions, and reads no voxels."""
    digests = []
    for path in filter(None, (settings.template, settings.region_image)):
        with _naming(path):
            digests.append(cache.digest(path))
    return key_of(digests, sorted((name, region.model_dump_json()) for name, region in settings.regions.items()))


def read_template(settings: DataSettings, cache: Cache) -> Template:
    from data_prep.sampling.crops import region_crop

    volumes, copies = {}, {}
    for name, path in ((TEMPLATE_FILE, settings.template), (REGION_IMAGE_FILE, settings.region_image)):
        if path:
            with explaining_shortage(str(path)), _naming(path), MemoryBudget().for_one_scan() as reserve:
                volumes[name] = read_volume(path, sides_matter=True, reserve=reserve)
            copies[name] = cache.path(key_of(cache.digest(path)), ".nii.gz")
            if not copies[name].exists():
                write_nifti(volumes[name], copies[name], exact=True)

    regions = {}
    for name, region in sorted(settings.regions.items()):
        regions[name] = region if region.label is None else _box_around(name, region, volumes[REGION_IMAGE_FILE])
        if region_crop(volumes[TEMPLATE_FILE], np.eye(4), regions[name], 8).inside.mean() < settings.min_coverage:
            corners = _corners(volumes[TEMPLATE_FILE])
            raise InputError(
                f"The region {name!r} lies mostly outside the template {settings.template}, which spans "
                f"{corners.min(axis=0).round().tolist()} to {corners.max(axis=0).round().tolist()} in RAS mm."
            )
    return Template(volumes[TEMPLATE_FILE], regions, copies)


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"The template or region image {path} cannot be used: {error}.") from error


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
