"""From a manifest to a cohort in a folder, doing only what has not been done."""

import shutil
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from filelock import FileLock
from threadpoolctl import threadpool_limits

from data_prep.allocation import usable_cores
from data_prep.cohort.prepared import COHORT_FILES, INDEX_FILE, Cohort
from data_prep.cohort.scans import Progress, Scans
from data_prep.files import make_folder
from data_prep.manifest.samples import Manifest
from data_prep.memory_budget import explaining_shortage
from data_prep.owned_folder import WORKING_FOLDER, OwnedFolder
from data_prep.settings import DataSettings

MOST_DEFAULT_WORKERS = 8
LOCK_FILE = ".lock"
PENDING = Path(WORKING_FOLDER, "pending")  # within a cohort's folder


def prepare(
    manifest: Manifest,
    settings: DataSettings,
    folder: Path,
    *,
    workers: int | None = None,
    progress: Progress | None = None,
    apart: bool = False,
) -> Cohort:
    """The manifest's samples as a cohort in `folder`. `progress` is told the scans done and their total.

    At most `workers` scans are prepared at once, each on one core, and fewer if the cores or the memory are short.
    With `apart`, a new cohort waits for `put_in_place`, as the folder's own belongs to results that lie beside it.
    """
    files = claim_cohort_folder(folder, input_files(manifest, settings))
    scans = Scans(manifest, settings, min(workers or MOST_DEFAULT_WORKERS, usable_cores()))
    make_folder(folder, private=True, unversioned=True)
    with FileLock(files.lock_file(LOCK_FILE)):
        with suppress(OSError, EOFError, ValueError, TypeError, LookupError):
            if (cohort := Cohort.open(folder)).key == scans.cohort_key and len(cohort.pixels) == len(manifest.samples):
                return cohort
        from data_prep.cohort.writing import fill_folder  # with SciPy, which a finished folder does not need

        if apart:
            files = OwnedFolder(folder / PENDING, remade=COHORT_FILES)
        files.drop_half_written()
        with threadpool_limits(1), explaining_shortage(f"the samples of {settings.manifest}"):
            fill_folder(files, scans, progress)
        return Cohort.open(files.root)


def put_in_place(cohort: Cohort, folder: Path) -> Cohort:
    """Let the cohort that `prepare` gave for this folder replace the one that it kept there."""
    if cohort.folder != folder:
        OwnedFolder(folder, remade=COHORT_FILES).move_in(cohort.folder, replacing=COHORT_FILES, last=INDEX_FILE)
    shutil.rmtree(folder / PENDING, ignore_errors=True)
    return replace(cohort, folder=folder)


def claim_cohort_folder(folder: Path, inputs: list[Path]) -> OwnedFolder:
    files = OwnedFolder(folder, inputs=inputs, remade=COHORT_FILES)
    files.claim(COHORT_FILES)
    files.lock_file(LOCK_FILE)
    return files


def input_files(manifest: Manifest, settings: DataSettings) -> list[Path]:
    """Every file or DICOM folder that preparation reads."""
    named = [settings.manifest, settings.template, settings.region_image]
    for source in manifest.sources:
        named += [source.file, *(one.file for one in source.other_channels), *(mark.mask for mark in source.marks)]
    return list(filter(None, dict.fromkeys(named)))
