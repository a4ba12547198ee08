"""What the formats that SimpleITK reads have in common. It is slow to import, so that waits for the first file."""

import re
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from data_prep.errors import InputError
from data_prep.memory_budget import Reserve
from data_prep.readers.volume import NO_ORIENTATION, Volume, check_shape, peak_bytes

if TYPE_CHECKING:
    from SimpleITK import ImageFileReader

LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])

# The NRRD and DICOM libraries inside ITK keep global state.
_one_reader = threading.Lock()


@contextmanager
def using_itk() -> Iterator[None]:
    """Every read lies in this block: one at a time, on one core, and with no warnings on the terminal."""
    import SimpleITK as sitk

    with _one_reader:
        warned = sitk.ProcessObject.GetGlobalWarningDisplay()
        threads = sitk.ProcessObject.GetGlobalDefaultNumberOfThreads()
        sitk.ProcessObject.SetGlobalWarningDisplay(False)
        sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(1)
        try:
            yield
        except RuntimeError as error:  # SimpleITK's one type for every fault
            if re.search("bad_alloc|Failed to allocate", str(error)):
                raise MemoryError from error
            raise
        finally:
            sitk.ProcessObject.SetGlobalWarningDisplay(warned)
            sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(threads)


def read_file(path: Path, reserve: Reserve, is_oriented: Callable[[Path], bool]) -> Volume:
    """ITK makes up an orientation where a file has none, so `is_oriented` must tell whether it has one."""
    import SimpleITK as sitk

    header = read_header(path)
    check_shape(header.GetSize())
    reserve(peak_bytes(header.GetSize(), sitk.Image([1, 1], header.GetPixelID()).GetSizeOfPixelComponent()))
    voxels = sitk.GetArrayFromImage(header.Execute()).T.reshape(header.GetSize()[:3])
    if not is_oriented(path):
        return Volume(voxels, np.diag([*header.GetSpacing()[:3], 1.0]), NO_ORIENTATION)
    return Volume(voxels, LPS_TO_RAS @ lps_affine(header))


def read_header(path: Path | str) -> "ImageFileReader":
    import SimpleITK as sitk

    reader = sitk.ImageFileReader()
    reader.SetFileName(str(path))
    reader.ReadImageInformation()
    if reader.GetNumberOfComponents() > 1:
        raise InputError(f"it is a time series or has {reader.GetNumberOfComponents()} channels; save one 3D volume")
    return reader


def lps_affine(header: "ImageFileReader") -> np.ndarray:
    axes = header.GetDimension()
    affine = np.eye(4)
    affine[:3, :3] = (np.reshape(header.GetDirection(), (axes, axes)) * header.GetSpacing())[:3, :3]
    affine[:3, 3] = header.GetOrigin()[:3]
    return affine
