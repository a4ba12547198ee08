"""Filling a cohort's folder from the cache, and the cache from the user's files."""

import json
import shutil
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from filelock import FileLock
from threadpoolctl import threadpool_limits

from data_prep.allocation import usable_cores
from data_prep.cohort.cache import Cache, key_of
from data_prep.cohort.prepared import (
    INDEX_FILE,
    MASKS_FILE,
    PIXELS_FILE,
    QC_FILE,
    REGION_IMAGE_FILE,
    TEMPLATE_FILE,
    Cohort,
)
from data_prep.cohort.qc import CheckedCrop, crop_fault, write_qc_page
from data_prep.cohort.scans import Preparer, head_preparer, prepare_crop, prepare_image, working_space
from data_prep.cohort.template import Template, read_template, template_key
from data_prep.errors import InputError, exclusion, listing
from data_prep.formats import suffix_of
from data_prep.manifest.samples import Manifest, Source
from data_prep.memory_budget import MemoryBudget, explaining_shortage
from data_prep.settings import DataSettings

DEFAULT_SIZES = {"volume": 32, "image": 512}
LARGEST_VOLUME_SIZE = 256
MOST_DEFAULT_WORKERS = 8

Progress = Callable[[int, int], None]
Result = TypeVar("Result")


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
    job = _Preparation(manifest, settings, min(workers or MOST_DEFAULT_WORKERS, usable_cores()))
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / ".lock"):
        with suppress(OSError, ValueError, TypeError):
            if (cohort := Cohort.open(folder)).key == job.key and len(cohort.pixels) == len(manifest.samples):
                return cohort
        with threadpool_limits(1), explaining_shortage(f"the samples of {settings.manifest}"):
            job.fill(folder, progress)
        return Cohort.open(folder)


class _Preparation:
    def __init__(self, manifest: Manifest, settings: DataSettings, workers: int) -> None:
        self.manifest, self.settings, self.workers = manifest, settings, workers
        self.size = settings.size or DEFAULT_SIZES[manifest.kind]
        if manifest.kind == "volume" and self.size > LARGEST_VOLUME_SIZE:
            raise InputError(f"`size` is {self.size}; the limit for volumes is {LARGEST_VOLUME_SIZE}.")
        self.cache = Cache(settings.cache, settings.manifest)
        self.method = [manifest.kind, self.size, template_key(settings, self.cache)]
        self.faults: dict[Path, str] = {}  # of the files that cannot be read
        self.keys = self._for_each_scan(self._scan_key)
        self.cache.remember_digests()
        self.key = key_of(
            [self.keys.get(source.file) for source in manifest.sources],
            manifest.samples.to_dict("list"),
            manifest.positive,
            settings.min_match,
            settings.min_coverage,
        )

    def fill(self, folder: Path, progress: Progress | None) -> None:
        template = read_template(self.settings, self.cache) if self.settings.regions else None
        facts = self._for_each_scan(partial(self._cached_facts, self._preparer(template), MemoryBudget()), progress)
        parts: list[dict[str, Any]] = [
            facts[source.file]["parts"][self._part_number(source)] if source.file in facts else {}
            for source in self.manifest.sources
        ]
        faults = [
            self.faults.get(source.file) or (crop_fault(part, self.settings) if template else None)
            for source, part in zip(self.manifest.sources, parts, strict=True)
        ]
        if template or not any(faults):
            with _replacing(folder) as staging:
                if template:
                    write_qc_page(staging / QC_FILE, template, self.size, self._checked_crops(parts, faults))
                if not any(faults):
                    self._write_cohort(staging, parts, template)
        if any(faults):
            raise InputError(self._refusal(faults, folder / QC_FILE if template else None))

    def _for_each_scan(self, work: Callable[[Source], Result], progress: Progress | None = None) -> dict[Path, Result]:
        """Threads suffice, as decoding and resampling release the GIL, and they import nothing of the user's."""
        scans = {source.file: source for source in self.manifest.sources if source.file not in self.faults}
        results: dict[Path, Result] = {}

        def attempt(source: Source) -> None:
            with explaining_shortage(f"{source.written}, in row {source.rows[0]} of {self.settings.manifest}"):
                try:
                    results[source.file] = work(source)
                except InputError as error:  # only its words are kept, as its traceback holds the whole scan
                    self.faults[source.file] = str(error)

        pool = ThreadPoolExecutor(self.workers)
        try:
            for done, _ in enumerate(pool.map(attempt, scans.values()), start=1):
                if progress:
                    progress(done, len(scans))
        finally:
            pool.shutdown(cancel_futures=True)
        return results

    def _scan_key(self, source: Source) -> str:
        marks = sorted(
            key_of(mark.mask and (self.cache.digest(mark.mask), suffix_of(mark.mask)), mark.box, mark.point)
            for mark in source.marks
        )
        return key_of(self.method, self.cache.digest(source.file), marks)

    def _preparer(self, template: Template | None) -> Preparer:
        if template:
            return head_preparer(template, self.size)
        return partial(prepare_image if self.manifest.kind == "image" else prepare_crop, size=self.size)

    def _cached_facts(self, preparer: Preparer, memory: MemoryBudget, source: Source) -> dict[str, Any]:
        key = self.keys[source.file]
        if (facts := self.cache.facts(key)) is None:
            with memory.for_one_scan(working_space(self.manifest.kind, self.size)) as reserve:
                facts, arrays = preparer(source, reserve)
            if self._scan_key(source) != key:
                raise InputError("it changed while it was being read; run the command again")
            self.cache.store(key, facts, arrays)
        return facts

    def _part_number(self, source: Source) -> int:
        return 0 if source.region is None else sorted(self.settings.regions).index(source.region)

    def _pixels(self, source: Source) -> np.ndarray:
        return self.cache.array(self.keys[source.file], "pixels")[self._part_number(source)]

    def _checked_crops(self, parts: list[dict[str, Any]], faults: list[str | None]) -> list[CheckedCrop]:
        rows = zip(self.manifest.samples["sample"], self.manifest.sources, parts, faults, strict=True)
        return [
            CheckedCrop(sample, part.get("match"), part.get("coverage"), fault, partial(self._pixels, source))
            for sample, source, part, fault in rows
        ]

    def _write_cohort(self, folder: Path, parts: list[dict[str, Any]], template: Template | None) -> None:
        manifest, sources = self.manifest, self.manifest.sources
        _write_stack(folder / PIXELS_FILE, map(self._pixels, sources), len(sources))
        lesions = [part.get("lesions", []) for part in parts]
        if any(lesions):
            masks = (self.cache.array(self.keys[source.file], "mask") for source in sources)
            _write_stack(folder / MASKS_FILE, masks, len(sources))
        preprocessing: dict[str, Any] = {"kind": manifest.kind, "size": self.size}
        if template:
            template.copy_to(folder)
            preprocessing |= self.settings.model_dump(include={"min_match", "min_coverage"})
            preprocessing["regions"] = {name: box.model_dump() for name, box in template.regions.items()}
        index = {
            "kind": manifest.kind,
            "classes": manifest.classes,
            "positive": manifest.positive,
            "samples": manifest.samples.to_dict("list"),
            "pixel_hashes": [part["pixel_hash"] for part in parts],
            "lesions": lesions,
            "scan_hashes": [part["scan_hash"] for part in parts],
            "signatures": [part["signature"] for part in parts],
            "preprocessing": preprocessing,
            "template_hash": template.volume.content_hash() if template else None,
            "key": self.key,
        }
        (folder / INDEX_FILE).write_text(json.dumps(index), encoding="utf-8")

    def _refusal(self, faults: list[str | None], qc_page: Path | None) -> str:
        rows = zip(self.manifest.samples["sample"], self.manifest.sources, faults, strict=True)
        failed = {sample: (source, fault) for sample, source, fault in rows if fault}
        lines = [
            f"row {source.rows[0]}, {source.written} (sample {sample}): {fault}"
            for sample, (source, fault) in failed.items()
        ]
        return (
            f"{len(failed)} of the {len(faults)} samples in {self.settings.manifest} cannot be used:\n"
            f"{listing(lines)}\n"
            + (f"See them in {qc_page}\n" if qc_page else "")
            + f"Mend the files, or leave them out: {exclusion(failed)}"
        )


def _write_stack(path: Path, arrays: Iterable[np.ndarray], count: int) -> None:
    """An .npy file written an item at a time, so that memory does not grow with the cohort."""
    with path.open("wb") as file:
        for array in arrays:
            if file.tell() == 0:
                header = {"descr": array.dtype.str, "fortran_order": False, "shape": (count, *array.shape)}
                np.lib.format.write_array_header_1_0(file, header)
            file.write(array.tobytes())


@contextmanager
def _replacing(folder: Path) -> Iterator[Path]:
    """Swap in a new set of files. The index goes first and returns last, so a folder that has one is whole."""
    staging = folder / ".partial"
    shutil.rmtree(staging, ignore_errors=True)
    staging.mkdir()
    try:
        yield staging
        for name in (INDEX_FILE, PIXELS_FILE, MASKS_FILE, TEMPLATE_FILE, REGION_IMAGE_FILE, QC_FILE):
            (folder / name).unlink(missing_ok=True)
        for file in sorted(staging.iterdir(), key=lambda file: file.name == INDEX_FILE):
            file.replace(folder / file.name)
    finally:
        shutil.rmtree(staging, ignore_errors=True)
