"""Reading a file through SimpleITK. It is slow to import, so that waits for the first file."""

import re
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from data_prep.errors import InputError
from data_prep.memory_budget import Reserve
from data_prep.readers.volume import LPS_TO_RAS, NO_ORIENTATION, OpenVolume, Volume, blank
from data_prep.readers.voxels import gather, number_type

if TYPE_CHECKING:
    from SimpleITK import ImageFileReader

# The NRRD library inside ITK keeps global state.
_one_reader = threading.Lock()


def open_with_itk(files: list[Path], image_io: str, *, oriented: bool, millimetres: np.ndarray) -> OpenVolume:
    """`files` begins with the header. ITK makes up an orientation where it has none, and ignores its units."""
    import SimpleITK as sitk

    with _reading(files, image_io) as header:
        if header.GetNumberOfComponents() > 1:
            raise InputError(
                f"it is a time series or has {header.GetNumberOfComponents()} channels; save one 3D volume"
            )
        voxels, axes = blank(header.GetSize()), header.GetDimension()
        stored_type = sitk.GetArrayFromImage(sitk.Image([1, 1], header.GetPixelID())).dtype
        affine = np.diag([*header.GetSpacing()[:3], 1.0])
        if oriented:
            affine[:3, :3] = np.reshape(header.GetDirection(), (axes, axes))[:3, :3] @ affine[:3, :3]
            affine[:3, 3] = header.GetOrigin()[:3]
            affine = LPS_TO_RAS @ affine

    def planes() -> Iterator[tuple[int, np.ndarray]]:
        with _reading(files, image_io) as reader:
            image = reader.Execute()
        yield from enumerate(plane.T for plane in sitk.GetArrayViewFromImage(image).reshape(voxels.shape[::-1]))

    def decode(reserve: Reserve) -> np.ndarray:
        itks_copy = voxels.size * stored_type.itemsize
        return gather(planes(), voxels.shape, number_type(stored_type), lambda needed: reserve(needed + itks_copy))

    affine = np.diag([*millimetres, 1.0]) @ affine
    return OpenVolume(Volume(voxels, affine, None if oriented else NO_ORIENTATION), decode)


@contextmanager
def _reading(files: list[Path], image_io: str) -> Iterator["ImageFileReader"]:
    """One read at a time, on one core, and with no warnings on the terminal."""
    import SimpleITK as sitk

    with _one_reader, _plainly_named(files) as path:
        warned = sitk.ProcessObject.GetGlobalWarningDisplay()
        threads = sitk.ProcessObject.GetGlobalDefaultNumberOfThreads()
        sitk.ProcessObject.SetGlobalWarningDisplay(False)
        sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(1)
        try:
            reader = sitk.ImageFileReader()
            reader.SetImageIO(image_io)  # left to itself, ITK knows endings in lower case only
            reader.SetFileName(str(path))
            reader.ReadImageInformation()
            yield reader
        except RuntimeError as error:  # SimpleITK's one type for every fault
            if re.search("bad_alloc|Failed to allocate", str(error)):
                raise MemoryError from error
            raise
        finally:
            sitk.ProcessObject.SetGlobalWarningDisplay(warned)
            sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(threads)


@contextmanager
def _plainly_named(files: list[Path]) -> Iterator[Path]:
    """SimpleITK takes UTF-8 paths only, so any other is reached through a link."""
    header, *data_files = files
    if not re.search("[\udc80-\udcff]", str(header)):
        yield header
        return
    with tempfile.TemporaryDirectory() as folder:
        link = Path(folder, f"header{header.suffix}")
        link.symlink_to(header.absolute())
        for file in data_files:
            Path(folder, file.name).symlink_to(file.absolute())
        yield link
