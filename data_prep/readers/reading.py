"""Reading a file of any format into one frame. An InputError from here gives the cause but not the path."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import Image

from data_prep.errors import InputError
from data_prep.memory_budget import Reserve, reserve_nothing
from data_prep.readers.formats import image_reader, volume_reader
from data_prep.readers.volume import Volume


def read_volume(path: Path, *, sides_matter: bool = False, reserve: Reserve = reserve_nothing) -> Volume:
    """Finite float32 voxels that are not all equal, with axes as near as can be to right, anterior, superior."""
    with _explaining_damage(_last_line):
        stored = volume_reader(path)(path, reserve)
    if stored.uncertain_sides and sides_matter:
        raise InputError(
            f"{stored.uncertain_sides}, so left and right are uncertain; convert it again from the scanner's files"
        )
    return _in_ras_order(stored)


def read_image(path: Path, reserve: Reserve = reserve_nothing) -> Image.Image:
    """Upright 8-bit RGB."""
    with _explaining_damage(str):
        return image_reader(path)(path, reserve)


@contextmanager
def _explaining_damage(cause_of: Callable[[Exception], str]) -> Iterator[None]:
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:  # the decoders raise many types, and each means an unreadable file
        raise InputError(f"it cannot be read, and may be truncated or damaged ({cause_of(error)})") from error


def _last_line(error: Exception) -> str:
    """The earlier lines of ITK's errors name its own source files."""
    return (str(error).strip() or type(error).__name__).splitlines()[-1].strip()


def _in_ras_order(stored: Volume) -> Volume:
    from nibabel import orientations

    if not np.isfinite(stored.affine).all() or np.linalg.matrix_rank(stored.affine[:3, :3]) < 3:
        raise InputError("its header's voxel size or orientation is zero or not a number")
    order = orientations.io_orientation(stored.affine)
    affine = stored.affine @ orientations.inv_ornt_aff(order, stored.voxels.shape)
    with np.errstate(over="ignore"):
        # Adding zero turns -0.0 into 0.0, which hashes differently.
        voxels = np.add(orientations.apply_orientation(stored.voxels, order), 0, dtype=np.float32, order="F")
    if not (finite := np.isfinite(voxels)).all():
        if not finite.any():
            raise InputError("none of its voxels is a number")
        lowest = voxels.min(where=finite, initial=np.inf)
        np.copyto(voxels, lowest, where=np.logical_not(finite, out=finite))  # in place, to stay within `peak_bytes`
    if voxels.min() == voxels.max():
        raise InputError(f"it is constant: every voxel is {voxels.min():g}")
    return Volume(voxels, affine, stored.uncertain_sides)
