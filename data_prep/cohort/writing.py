"""Writing a cohort's folder from the cache, or refusing the samples that cannot be used."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np

from data_prep.cohort.consensus import settled
from data_prep.cohort.pipeline import Pipeline
from data_prep.cohort.prepared import (
    COHORT_FILES,
    INDEX_FILE,
    MASKS_FILE,
    PIXELS_FILE,
    QC_FILE,
    THUMBNAILS_FILE,
    Cohort,
)
from data_prep.cohort.scans import Progress, Scans
from data_prep.errors import InputError, exclusion, listing
from data_prep.manifest.source import Source
from data_prep.owned_folder import OwnedFolder
from data_prep.qc.page import write_qc_page
from data_prep.qc.ranking import CheckedSample
from data_prep.sampling.samples import SampleFacts


def fill_folder(files: OwnedFolder, scans: Scans, progress: Progress | None) -> None:
    """With a template, the QC page is written even where samples fail, as it shows why."""
    manifest = scans.manifest
    pipeline = Pipeline(manifest.kind, scans.settings)
    sampled = scans.sample(pipeline.sampler, pipeline.working_space, progress)

    def pixels_of(source: Source) -> np.ndarray:
        return scans.cache.pixels(scans.keys[source.scan])[pipeline.place_of(source)]

    def lesion_of(source: Source) -> np.ndarray:
        packed = scans.cache.packed_lesion_mask(scans.keys[source.scan])
        return np.unpackbits(packed, axis=-1, count=pipeline.preprocessing.shape[-1]).astype(bool)

    def checked(sample: str, source: Source) -> CheckedSample:
        facts = sampled[source.scan][pipeline.place_of(source)] if source.scan in sampled else None
        fault = pipeline.fault_of(facts) if facts else scans.faults[source.scan]
        mirrored = source.region is not None and scans.settings.regions[source.region].mirror
        return CheckedSample(sample, facts, fault, partial(pixels_of, source), partial(lesion_of, source), mirrored)

    samples = list(map(checked, manifest.samples["sample"], manifest.sources))
    failed = any(sample.fault for sample in samples)
    if pipeline.template or not failed:
        with _replacing(files) as staging:
            write_qc_page(staging / QC_FILE, samples, pipeline.preprocessing, pipeline.template)
            if not failed:
                _write_stack(staging / PIXELS_FILE, (sample.pixels() for sample in samples), len(samples))
                _write_beside_pixels(staging, scans, pipeline, [sample.facts for sample in samples if sample.facts])
    if failed:
        raise InputError(_refusal(scans, samples, files.root / QC_FILE if pipeline.template else None))


def _write_beside_pixels(folder: Path, scans: Scans, pipeline: Pipeline, facts: list[SampleFacts]) -> None:
    manifest = scans.manifest
    preprocessing = settled(pipeline.preprocessing, dict(zip(manifest.samples["sample"], facts, strict=True)))
    keys = [scans.keys[source.scan] for source in manifest.sources]
    _write_stack(folder / THUMBNAILS_FILE, map(scans.cache.thumbnail, keys), len(keys))
    if any(sample.lesions for sample in facts):
        _write_stack(folder / MASKS_FILE, map(scans.cache.packed_lesion_mask, keys), len(keys))
    pipeline.copy_template_to(folder)
    Cohort(
        folder=folder,
        kind=manifest.kind,
        classes=manifest.classes,
        positive=manifest.positive,
        samples=manifest.samples,
        pixel_hashes=[sample.pixel_hash for sample in facts],
        lesions=[sample.lesions or [] for sample in facts],
        scan_hashes=[sample.scan_hash for sample in facts],
        signatures=[sample.signature for sample in facts],
        preprocessing=preprocessing,
        template_hash=pipeline.template.volume.content_hash() if pipeline.template else None,
        key=scans.cohort_key,
        affines=[sample.affine for sample in facts if sample.affine],
        uncertain_sides=[row for row, sample in enumerate(facts) if not sample.sides_known],
    ).write_index()


def _refusal(scans: Scans, samples: list[CheckedSample], qc_page: Path | None) -> str:
    lines = {
        sample.id: f"row {source.rows[0]}, {source.written} (sample {sample.id}): {sample.fault}"
        for sample, source in zip(samples, scans.manifest.sources, strict=True)
        if sample.fault
    }
    return (
        f"{len(lines)} of the {len(samples)} samples in {scans.settings.manifest} cannot be used:\n"
        f"{listing(list(lines.values()))}\n"
        + (f"See them in {qc_page}\n" if qc_page else "")
        + f"Mend the files, or leave them out: {exclusion(lines)}"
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
def _replacing(files: OwnedFolder) -> Iterator[Path]:
    """Swap in a new set of files. The index goes first and returns last, so a folder that has one is whole."""
    with files.staging() as staging:
        yield staging
        files.move_in(staging, replacing=COHORT_FILES, last=INDEX_FILE)
