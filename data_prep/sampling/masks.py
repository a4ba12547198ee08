"""Reading a row's mask, of a picture or of a volume."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from data_prep.errors import InputError
from data_prep.manifest.marks import Mark
from data_prep.manifest.source import naming
from data_prep.memory_budget import Reserve, reserve_nothing
from data_prep.readers.formats import kind_of
from data_prep.readers.reading import read_picture, read_volume
from data_prep.readers.volume import UnevenSlices, Volume
from data_prep.sampling.grids import Grid

MOST_OF_THE_BORDER = 0.75  # where more of a mask's border is marked, that is its background
MAY_BE_TRANSPARENT = (".png", ".tif", ".tiff", ".webp")


@dataclass(frozen=True)
class VolumeMask:
    part: Volume  # of booleans: the mask's bounding box, in a border of one empty voxel
    centre: np.ndarray  # of mass, in RAS mm
    extent: np.ndarray  # in mm, along the mask's own axes
    grid: Grid  # of the whole file
    uncertain_sides: str | None

    def has_shape_of(self, scan: Volume) -> bool:
        return sorted(self.grid.shape) == sorted(scan.voxels.shape)

    def is_adrift_from(self, scan: Volume) -> bool:
        """A mask with its scan's very shape was drawn on that scan, so a header that puts it elsewhere is wrong."""
        if not self.has_shape_of(scan):
            return False
        shifts = (np.linalg.solve(scan.affine, self.grid.affine) - np.eye(4))[:3]
        return bool((np.abs(shifts) @ [*self.grid.shape, 1]).max() > 1)


def picture_mask(mark: Mark, frame: tuple[int, int]) -> np.ndarray | None:
    """Booleans, for a picture of `frame` (width, height). None where the mask is absent or empty."""
    if mark.mask is None:
        return None
    with naming(mark.mask, f"in row {mark.row}, the mask"):
        picture = read_picture(mark.mask)
        if picture.size != frame:
            raise InputError(
                f"it is {picture.size[0]} x {picture.size[1]}, but a viewer shows the image as {frame[0]} x {frame[1]}"
            )
        values = picture.values.max(axis=2) if picture.values.ndim == 3 else picture.values
        if not values.any():
            values = _opacity(mark.mask, values)
        # JPEG leaves faint ripples around an outline.
        inside = values > (values.max() // 2 if mark.mask.suffix.lower() in (".jpg", ".jpeg") else 0)
        if picture.values.min() < 255:  # else all of it is white, and the whole picture is the lesion
            _refuse_a_marked_background(inside)
    return inside if inside.any() else None


def volume_mask(
    mark: Mark, reserve: Reserve = reserve_nothing, slices: UnevenSlices | None = None
) -> VolumeMask | None:
    """None where the mask is absent or empty. `slices` are those on which it was drawn, which its header cannot say."""
    if mark.mask is None:
        return None
    with naming(mark.mask, f"in row {mark.row}, the mask"):
        if kind_of(mark.mask) == "image":
            raise InputError("it is a picture; a volume's mask must be a volume")
        mask = read_volume(mark.mask, reserve=reserve, may_be_constant=True)
        low, high = mask.voxels.min(), mask.voxels.max()
        if low < high:
            _refuse_a_marked_background(mask.voxels)
        mask = replace(mask, uneven=mask.uneven or slices).evened()
    if high <= 0:
        return None
    spans = [np.flatnonzero(mask.voxels.any(axis=others))[[0, -1]] for others in ((1, 2), (0, 2), (0, 1))]
    # Probabilities count from half their highest; labels all count.
    part = mask.voxels[tuple(slice(first, last + 1) for first, last in spans)] > (high / 2 if high <= 1 else 0)
    corner = np.array(spans)[:, 0]
    sums = (part.sum(axis=others) for others in ((1, 2), (0, 2), (0, 1)))
    centre = mask.places(corner + [np.average(np.arange(len(own)), weights=own) for own in sums])
    affine = mask.affine.copy()
    affine[:3, 3] = mask.places(corner - 1)
    grid = Grid(mask.affine, mask.voxels.shape)
    return VolumeMask(Volume(np.pad(part, 1), affine), centre, mask.spacing * part.shape, grid, mask.uncertain_sides)


def _opacity(file: Path, black: np.ndarray) -> np.ndarray:
    """A lesion may be painted in black on a transparent layer."""
    if file.suffix.lower() in MAY_BE_TRANSPARENT:
        with Image.open(file) as stored:
            if stored.has_transparency_data:
                opacity = np.asarray(ImageOps.exif_transpose(stored).convert("RGBA").getchannel("A"))
                return black if opacity.all() else opacity
    return black


def _refuse_a_marked_background(mask: np.ndarray) -> None:
    sides = [np.moveaxis(mask, axis, 0)[end] for axis in range(mask.ndim) for end in (0, -1)]
    if (share := sum(map(np.count_nonzero, sides)) / sum(side.size for side in sides)) > MOST_OF_THE_BORDER:
        raise InputError(
            f"it has no black background, as {share:.0%} of its border is marked; save it with 0 around the lesion"
        )
