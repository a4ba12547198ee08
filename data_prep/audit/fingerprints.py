"""Knowing a model's training scans again when they are given to it for prediction."""

from collections.abc import Iterable

import numpy as np

from data_prep.audit.similarity import TURNS, closest, signs_of
from data_prep.cohort.prepared import Cohort

RESAVED = 0.03  # the share of a signature's bits that may differ


def fingerprints(cohort: Cohort, rows: Iterable[int] | None = None) -> list[str]:
    """Hashes by which `seen_before` knows the scans of these rows, or of all, again. They hold no ids."""
    known = set()
    for row in range(len(cohort.pixel_hashes)) if rows is None else rows:
        known |= {cohort.scan_hashes[row], cohort.pixel_hashes[row]}
        if cohort.kind == "image":
            known.add(f"like:{cohort.signatures[row]}")
    return sorted(known)


def seen_before(cohort: Cohort, fingerprints: list[str]) -> list[str]:
    """The samples whose scan is among the fingerprints, though renamed, converted or reoriented."""
    known = set(fingerprints)
    seen = np.array([not known.isdisjoint(own) for own in zip(cohort.scan_hashes, cohort.pixel_hashes, strict=True)])
    signatures = [entry.removeprefix("like:") for entry in fingerprints if entry.startswith("like:")]
    if cohort.kind == "image" and signatures:  # saving as JPEG changes every pixel
        signs, trained_on = signs_of(cohort.signatures), signs_of(signatures)
        for turn in TURNS:
            seen |= closest(turn.of_signs(signs), trained_on)[1] <= RESAVED
    return cohort.samples["sample"][seen].tolist()
