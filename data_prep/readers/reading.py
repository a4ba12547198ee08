"""Reading a file of any format into one frame. An InputError from here gives the cause but not the path."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from data_prep.errors import InputError
from data_prep.memory_budget import Reserve, reserve_nothing
from data_prep.readers.formats import kind_of, open_as_picture, open_as_volume
from data_prep.readers.picture import Picture
from data_prep.readers.volume import UnevenSlices, Volume
from data_prep.settings import Kind

# What sampling takes beside the volume itself, at the worst: where it lies askew to the sample.
SAMPLING_BYTES_A_VOXEL, MOST_SAMPLING_BYTES = 12, 200_000_000


@dataclass(frozen=True)
class Header:
    kind: Kind
    shape: tuple[int, ...]  # along right, anterior and superior; or height and width
    spacing: tuple[float, ...] | None  # in mm, in the same order
    modality: str | None
    tilt: float = 0.0  # how many degrees the axes are from square, as a tilted gantry leaves them
    uneven: bool = False


def read_volume(
    path: Path, *, sides_matter: bool = False, may_be_constant: bool = False, reserve: Reserve = reserve_nothing
) -> Volume:
    """Finite voxels, with axes as near as can be to right, anterior, superior.

    They may be whole numbers, and a turned view of the file's own order: a large scan is in memory once.
    """
    with _explaining_damage():
        opened = open_as_volume(path)
        if (doubt := opened.outline.uncertain_sides) and sides_matter:
            raise InputError(f"{doubt}, so left and right are uncertain; convert it again from the scanner's files")
        to_sample = min(SAMPLING_BYTES_A_VOXEL * opened.outline.voxels.size, MOST_SAMPLING_BYTES)
        voxels = opened.decode(lambda needed: reserve(needed + to_sample))
    if not may_be_constant and all((plane == voxels[0, 0, 0]).all() for plane in voxels.T):
        raise InputError(f"it is constant: every voxel is {voxels[0, 0, 0]:g}")
    return _in_ras_order(replace(opened.outline, voxels=voxels))


def read_picture(path: Path, reserve: Reserve = reserve_nothing) -> Picture:
    with _explaining_damage():
        return open_as_picture(path).decode(reserve)


def read_header(path: Path) -> Header:
    """What can be known without decoding a pixel."""
    with _explaining_damage():
        if kind_of(path) == "image":
            picture = open_as_picture(path)
            return Header("image", picture.shape, picture.spacing, picture.modality)
        volume = _in_ras_order(open_as_volume(path).outline)
    axes = volume.affine[:3, :3] / volume.spacing
    tilt = float(np.degrees(np.arccos(min(abs(np.linalg.det(axes)), 1))))
    spacing = tuple(volume.spacing.tolist())
    return Header("volume", volume.voxels.shape, spacing, volume.modality, round(tilt, 1), bool(volume.uneven))


@contextmanager
def _explaining_damage() -> Iterator[None]:
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:  # the decoders raise many types, and each means an unreadable file
        # The earlier lines of ITK's errors name its own source files.
        cause = (str(error).strip() or type(error).__name__).splitlines()[-1].strip()
        raise InputError(f"it cannot be read, and may be truncated or damaged ({cause})") from error


def _in_ras_order(stored: Volume) -> Volume:
    from nibabel import orientations

    if not np.isfinite(stored.affine).all() or np.linalg.matrix_rank(stored.affine[:3, :3]) < 3:
        raise InputError("its header's voxel size or orientation is zero or not a number")
    order, uneven = orientations.io_orientation(stored.affine), stored.uneven
    if uneven:
        (axis, direction), positions = order[uneven.axis], uneven.positions
        uneven = UnevenSlices(int(axis), positions if direction > 0 else positions[-1] - positions[::-1])
    return replace(
        stored,
        voxels=orientations.apply_orientation(stored.voxels, order),
        affine=stored.affine @ orientations.inv_ornt_aff(order, stored.voxels.shape),
        uneven=uneven,
    )
