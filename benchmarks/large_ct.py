"""What a synthetic 512 x 512 x 600 CT takes to become a sample: python -m benchmarks.large_ct (or .preparation)"""

import multiprocessing
import resource
import shutil
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
import pydicom

from data_prep.cohort.prepare import prepare
from data_prep.manifest.samples import read_manifest
from data_prep.manifest.table import write_table
from data_prep.settings import DataSettings

SHAPE, SPACING = (512, 512, 600), (0.7, 0.7, 0.6)
NODULE = (150, 250, 300)  # in voxels
TILT = 15
CROP = {"size": [64, 64, 32], "spacing": [1, 1, 2]}
CASES: list[tuple[str, str, dict[str, Any]]] = [
    ("ct.nii.gz", "whole, to 32³", {}),
    ("ct.nii.gz", "whole, to 128³", {"size": 128}),
    ("ct.nii.gz", "around a point", CROP | {"crop": "point"}),
    ("ct.nii.gz", "around a mask", CROP | {"crop": "mask"}),
    ("dicom", "whole, to 32³", {}),
    ("dicom", "around a point", CROP | {"crop": "point"}),
    ("dicom", "around a mask", CROP | {"crop": "mask"}),
    ("tilted_dicom", "whole, to 32³", {}),
]


def write_scans(folder: Path) -> None:
    """Noise of 20 HU makes it as hard to compress as a real scan."""
    x, y = np.indices(SHAPE[:2]) - 255.5
    plane = np.where((x / 230) ** 2 + (y / 160) ** 2 < 1, 40, -1000)
    plane[(np.abs(x) - 105) ** 2 + (y / 1.4) ** 2 < 75**2] = -820
    noise = np.random.default_rng(0).normal(0, 20, (7, *plane.shape))
    planes = np.where(x**2 + y**2 < 256**2, plane + noise, -3024).astype(np.int16)
    voxels, mask = np.empty(SHAPE, np.int16, "F"), np.zeros(SHAPE, np.uint8, "F")
    for number in range(SHAPE[2]):
        voxels[..., number] = planes[number % len(planes)]
    nodule = tuple(slice(middle - 10, middle + 11) for middle in NODULE)
    voxels[nodule], mask[nodule] = 30, 1
    for name, array in (("ct", voxels), ("mask", mask)):
        nibabel.save(
            nibabel.Nifti1Image(array, np.diag([*np.multiply(SPACING, [-1, -1, 1]), 1])), folder / f"{name}.nii.gz"
        )
    for name, tilt in (("dicom", 0), ("tilted_dicom", np.radians(TILT))):
        (folder / name).mkdir()
        for number in range(SHAPE[2]):
            data = pydicom.Dataset()
            data.SOPClassUID, data.Modality, data.SeriesInstanceUID = pydicom.uid.CTImageStorage, "CT", "1.2.3"
            data.ImagePositionPatient = [0, 0, round(number * SPACING[2], 3)]
            data.ImageOrientationPatient = np.round([1, 0, 0, 0, np.cos(tilt), np.sin(tilt)], 7).tolist()
            data.PixelSpacing, data.RescaleSlope, data.RescaleIntercept = list(SPACING[:2]), 1, -1024
            data.set_pixel_data(voxels[..., number].T + 1024, "MONOCHROME2", 16)
            data.save_as(folder / name / f"{number}.dcm", enforce_file_format=True)


def measure(folder: Path, scan: str, options: dict[str, Any]) -> tuple[float, float]:
    """Processor seconds from the manifest to the prepared folder, and the whole process's peak in GB (on Linux)."""
    point = dict(zip("xyz", np.multiply(NODULE, SPACING) * [-1, -1, 1], strict=True))
    write_table(folder / "cohort.csv", [{"path": scan, "mask": "mask.nii.gz", **point}])
    shutil.rmtree(folder / "work", ignore_errors=True)
    settings = DataSettings(manifest=folder / "cohort.csv", cache=folder / "work/cache", **options)
    import data_prep.cohort.writing  # noqa: F401 (a cohort imports it once, not once a scan)

    start = time.process_time()
    cohort = prepare(read_manifest(settings, for_prediction=True), settings, folder / "work/prepared", workers=1)
    seconds = time.process_time() - start
    if options.get("crop") and abs(cohort.pixels[0, 0, 32, 32, 16] - 0.03) > 1e-3:
        raise SystemExit(f"the crop of {scan} misses the nodule")
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9


def in_a_new_process(work: Callable[..., Any], *arguments: object) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


def large_ct(scratch: Path) -> None:
    in_a_new_process(write_scans, scratch)
    for scan, what, options in CASES:
        seconds, peak = in_a_new_process(measure, scratch, scan, options)
        print(f"512 x 512 x 600 {scan}, {what}: {seconds:.1f} processor seconds, peak {peak:.2f} GB", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        large_ct(Path(temporary))
