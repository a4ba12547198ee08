"""Knowing a model's training scans again when they are given to it for prediction."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from data_prep.audit.similarity import TURNS, least_difference, signs_of
from data_prep.cohort.prepared import THUMBNAILS_FILE, Cohort
from data_prep.errors import InputError
from data_prep.readers.formats import kind_of
from data_prep.readers.reading import read_picture, read_volume
from data_prep.sampling.images import image_hash
from data_prep.sampling.signatures import signature

RESAVED = 0.03  # the share of a signature's bits that may differ
# A signature is of the whole picture or, in format 1, which has no thumbnails, of the prepared sample.
OF_PICTURE, OF_SAMPLE = "whole:", "like:"


def fingerprints(cohort: Cohort, rows: Iterable[int] | None = None) -> list[str]:
    """Hashes by which `seen_before` knows the scans of these rows, or of all, again. They hold no ids."""
    kind = OF_PICTURE if (cohort.folder / THUMBNAILS_FILE).exists() else OF_SAMPLE
    signatures, known = _signatures(cohort, kind) if cohort.kind == "image" else [], set()
    for row in range(len(cohort.pixel_hashes)) if rows is None else rows:
        known |= {cohort.scan_hashes[row], cohort.pixel_hashes[row]}
        if signatures:
            known.add(kind + signatures[row])
    return sorted(known)


def seen_before(cohort: Cohort, fingerprints: list[str]) -> list[str]:
    """The samples whose scan is among the fingerprints, though renamed, converted or reoriented."""
    known = set(fingerprints)
    seen = np.array([not known.isdisjoint(own) for own in zip(cohort.scan_hashes, cohort.pixel_hashes, strict=True)])
    for kind in (OF_PICTURE, OF_SAMPLE):  # saving as JPEG changes every pixel
        if signatures := [entry.removeprefix(kind) for entry in fingerprints if entry.startswith(kind)]:
            signs, trained_on = signs_of(_signatures(cohort, kind)), signs_of(signatures)
            for turn in TURNS:
                seen |= least_difference(turn.of_signs(signs), trained_on) <= RESAVED
    return cohort.samples["sample"][seen].tolist()


def scan_hash(file: Path) -> str | None:
    """As in `Cohort.scan_hashes`, with nothing prepared. None where there is no readable scan."""
    try:
        return image_hash(read_picture(file).shown()) if kind_of(file) == "image" else read_volume(file).content_hash()
    except (InputError, OSError):
        return None


def _signatures(cohort: Cohort, kind: str) -> list[str]:
    return [signature(thumbnail[None]) for thumbnail in cohort.thumbnails] if kind == OF_PICTURE else cohort.signatures
