"""From a manifest to a cohort in a folder, doing only what has not been done."""

from contextlib import suppress
from pathlib import Path

from filelock import FileLock
from threadpoolctl import threadpool_limits

from data_prep.allocation import usable_cores
from data_prep.cohort.prepared import Cohort
from data_prep.cohort.scans import Progress, Scans
from data_prep.manifest.samples import Manifest
from data_prep.memory_budget import explaining_shortage
from data_prep.settings import DataSettings

MOST_DEFAULT_WORKERS = 8


def prepare(
    manifest: Manifest,
    settings: DataSettings,
    folder: Path,
    *,
    workers: int | None = None,
    progress: Progress | None = None,
) -> Cohort:
    """The manifest's samples as a cohort in `folder`. `progress` is told the scans done and their total.

    At most `workers` scans are prepared at once, each on one core, and fewer if the cores or the memory are short.
    """
    scans = Scans(manifest, settings, min(workers or MOST_DEFAULT_WORKERS, usable_cores()))
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / ".lock"):
        with suppress(OSError, ValueError, TypeError):
            if (cohort := Cohort.open(folder)).key == scans.cohort_key and len(cohort.pixels) == len(manifest.samples):
                return cohort
        from data_prep.cohort.writing import fill_folder  # with SciPy, which a finished folder does not need

        with threadpool_limits(1), explaining_shortage(f"the samples of {settings.manifest}"):
            fill_folder(folder, scans, progress)
        return Cohort.open(folder)
