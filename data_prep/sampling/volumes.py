"""The sample of a volume with no template: the whole scan, or a crop around the row's mark."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from data_prep.errors import InputError
from data_prep.manifest.marks import Mark
from data_prep.manifest.source import Source
from data_prep.memory_budget import Reserve
from data_prep.readers.reading import read_volume
from data_prep.readers.volume import Volume
from data_prep.sampling.cuts import Cuts
from data_prep.sampling.grids import Grid, bounds, grid_around, whole_grid
from data_prep.sampling.lesions import POINT_REACH, check_in_sample
from data_prep.sampling.masks import VolumeMask, volume_mask
from data_prep.sampling.resampling import Resampling
from data_prep.sampling.samples import ScanSamples
from data_prep.settings import Preprocessing


def sample_volume(preprocessing: Preprocessing, source: Source, reserve: Reserve) -> ScanSamples:
    mark = source.marks[0] if source.marks else None  # a volume's sample has one row
    mask = volume_mask(mark, reserve) if mark else None
    placed_in_mm = bool(source.other_channels or (mark and mark.point))
    volume = read_volume(source.file, sides_matter=placed_in_mm, reserve=reserve)
    if mark and mask and volume.uneven and mask.has_shape_of(volume) and not mask.is_adrift_from(volume):
        mask = volume_mask(mark, reserve, volume.uneven)
    if mark:
        _check_marks(mark, mask, volume)
    grid = _crop_grid(preprocessing, mark, mask, volume) if mark and preprocessing.crop else None
    grid = grid or whole_grid(volume, preprocessing)
    lesion = _lesion(mark, mask, grid)
    if mask or (mark and mark.point):
        check_in_sample(lesion, preprocessing)
    cuts = Cuts(preprocessing, [grid], volume)
    del volume
    samples = cuts.samples(source, reserve)
    if samples.pixels.max() == -1 or samples.pixels.min() == 1:
        rules = preprocessing.to_json()["intensity"]
        raise InputError(f"its sample is constant, at a `size` of {preprocessing.size} and an `intensity` of {rules}")
    boxes = [[float(edge.start) for edge in box] + [float(edge.stop) for edge in box] for box in _box_of(lesion)]
    return replace(samples, facts=[replace(samples.facts[0], lesions=boxes)], lesion_mask=lesion)


def _check_marks(mark: Mark, mask: VolumeMask | None, volume: Volume) -> None:
    if mask and mask.is_adrift_from(volume):
        raise InputError("its mask has the scan's shape but lies elsewhere; save the mask with the scan's own header")
    if mask and mask.has_shape_of(volume) and mask.part.voxels.sum() == volume.voxels.size:
        raise InputError("its mask marks every voxel, or its background is NaN; save it with 0 around the lesion")
    if mask and not mask.has_shape_of(volume) and (doubt := mask.uncertain_sides or volume.uncertain_sides):
        raise InputError(f"its mask has another shape than the scan, and one of the two cannot be placed, as {doubt}")
    for name, place in (("mask's centre", mask.centre if mask else ()), ("point", mark.point)):
        if len(place) and not _holds(volume, np.array(place)):
            low, high = (corner.round(1).tolist() for corner in bounds(volume))
            mend = "save the mask with the scan's own header"
            if name == "point":
                mend = "give RAS mm, not voxel numbers, and negate the x and y of DICOM or ITK (LPS)"
            raise InputError(
                f"its {name}, {np.round(place, 1).tolist()}, lies outside the scan, which spans {low} to {high} in "
                f"RAS mm; {mend}"
            )


def _holds(volume: Volume, place: np.ndarray) -> bool:
    shape = np.array(volume.voxels.shape)
    return bool((np.abs(volume.indices(place) - (shape - 1) / 2) <= shape / 2 + 1e-3).all())


def _crop_grid(preprocessing: Preprocessing, mark: Mark, mask: VolumeMask | None, volume: Volume) -> Grid:
    if preprocessing.crop == "mask" and mask is None:
        raise InputError("its mask is empty, and `crop: mask` needs a mark in every row, whatever its class")
    centre = mask.centre if mask and preprocessing.crop == "mask" else np.array(mark.point)
    assert preprocessing.spacing and preprocessing.min_coverage
    grid = grid_around(centre, preprocessing.shape, preprocessing.spacing)
    # A scan may be smaller than the crop, so the measure is what a crop at its centre would hold.
    own, most = (Resampling(volume, each).inside.sum() for each in (grid, whole_grid(volume, preprocessing)))
    if own < preprocessing.min_coverage * most:
        raise InputError(
            f"its mark lies so near the scan's edge that {1 - own / np.prod(grid.shape):.0%} of the crop is outside "
            f"the scan (`min_coverage`: {preprocessing.min_coverage})"
        )
    return grid


def _lesion(mark: Mark | None, mask: VolumeMask | None, grid: Grid) -> np.ndarray:
    """On the sample's grid: the row's mask, else a small box around its point."""
    lesion = np.zeros(grid.shape, bool)
    if mask:
        share = Resampling(mask.part, grid).values()
        lesion = (share >= share.max() / 2) & (share > 1e-9)
    elif mark and mark.point:
        at = np.linalg.solve(grid.affine, [*mark.point, 1])[:3]
        reach = np.maximum(POINT_REACH * np.array(grid.shape), 0.5)
        starts, stops = np.ceil(at - reach).clip(0).astype(int), np.floor(at + reach + 1).clip(0).astype(int)
        lesion[tuple(map(slice, starts, stops))] = True
    return lesion


def _box_of(lesion: np.ndarray) -> list[tuple[slice, ...]]:
    return ndimage.find_objects(lesion.view(np.uint8))
