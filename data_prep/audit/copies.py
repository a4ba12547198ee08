"""Finding the pairs of samples that are copies or near copies of each other."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from data_prep.audit.similarity import TURNS, Turn, closest, signs_of
from data_prep.cohort.prepared import Cohort

NEAR_COPY = 0.1  # the share of a signature's bits that may differ. Unrelated pictures differ in about half.
# Simple shapes can share a signature by chance, so the pixels of a near copy must also correlate this well.
NEAR_CORRELATION = 0.92


class Pair(NamedTuple):
    """Two rows of a cohort."""

    first: int
    second: int
    agreement: float = 1.0
    same_place: bool = True  # false where their scans are copies, but the samples may be different parts of them

    @property
    def rows(self) -> tuple[int, int]:
        return self.first, self.second


def equal_pairs(hashes: Sequence[str]) -> list[Pair]:
    """Each row with the first one that it repeats."""
    rows = defaultdict(list)
    for row, digest in enumerate(hashes):
        rows[digest].append(row)
    return [Pair(first, later) for first, *others in rows.values() for later in others]


def near_pairs(cohort: Cohort, patients: Sequence[str]) -> list[Pair]:
    """Each sample with its closest match under another patient, where that is close."""
    signs, pixels = signs_of(cohort.signatures), cohort.pixels
    groups, pairs = np.unique(patients, return_inverse=True)[1], set()
    # Public sets often come with flipped and turned copies.
    for turn in TURNS if cohort.kind == "image" else [Turn()]:
        others, distances = closest(turn.of_signs(signs), signs, groups)
        for row in np.flatnonzero(distances <= NEAR_COPY).tolist():
            if _correlation(turn.of_pixels(pixels[row]), pixels[other := int(others[row])]) >= NEAR_CORRELATION:
                pairs.add(Pair(min(row, other), max(row, other)))
    return sorted(pairs)


def _correlation(first: np.ndarray, second: np.ndarray) -> float:
    every = 1 + 2 * (first.size // 200_000)
    with np.errstate(invalid="ignore"):  # a flat image correlates with nothing
        return float(np.corrcoef(first.ravel()[::every], second.ravel()[::every])[0, 1])
