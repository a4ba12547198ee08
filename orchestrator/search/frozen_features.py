"""Holds linear fits back until their encoder's features are in the run folder."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from data_prep.cohort.prepared import Cohort
from orchestrator.search.encodings import Encoding
from orchestrator.search.fits import Fit
from orchestrator.search.gathering import Chunk, Gathering


class FrozenFeatures:
    """Nothing is read or written before `release`, so that replaying a study needs no features."""

    def __init__(self, cohort: Cohort, cache: Path) -> None:
        self._cohort, self._cache = cohort, cache
        self._held: dict[Encoding, list[Fit]] = {}
        self._gatherings: dict[Encoding, Gathering] = {}
        self._errors: dict[Encoding, str] = {}

    def holds_back(self, fit: Fit) -> bool:
        if fit.encoding is None or ((gathering := self._gatherings.get(fit.encoding)) and gathering.done):
            return False
        self._held.setdefault(fit.encoding, []).append(fit)
        return True

    def release(self) -> Iterator[tuple[Fit, bool]]:
        """The fits that need wait no longer, and for each whether its features are there or never will be."""
        for encoding, fits in list(self._held.items()):
            if encoding not in self._gatherings:
                method, files = fits[0].method, fits[0].request.arrays
                self._gatherings[encoding] = Gathering(encoding, method, files, self._cohort, self._cache)
            if (done := self._gatherings[encoding].done) or encoding in self._errors:
                yield from ((fit, done) for fit in self._held.pop(encoding))

    def peek(self) -> Chunk | None:
        """One encoder after another, as a worker keeps the latest that it has built."""
        return next(filter(None, (gathering.peek() for gathering in self._under_way())), None)

    def take(self, peeked: Chunk, slots: int) -> Chunk:
        return self._gatherings[peeked.encoding].take(slots)

    def put_back(self, chunk: Chunk) -> None:
        self._gatherings[chunk.encoding].put_back(chunk)

    def collect(self, chunk: Chunk, arrays: Mapping[str, np.ndarray], seconds: float) -> None:
        if chunk.encoding not in self._errors:
            self._gatherings[chunk.encoding].collect(chunk, arrays, seconds)

    def fail(self, chunk: Chunk, error: str) -> None:
        self._errors.setdefault(chunk.encoding, error)
        self._gatherings[chunk.encoding].abandon()

    def abandon(self) -> None:
        """What was encoded stays in the cache."""
        for gathering in self._under_way():
            gathering.abandon()

    def expected_seconds(self, chunk: Chunk) -> float | None:
        return self._gatherings[chunk.encoding].seconds_for(len(chunk.rows))

    def seconds_left(self) -> float:
        """An encoder that is not yet timed counts at the pace of the others."""
        known = [each for one in self._gatherings.values() if (each := one.seconds_for(1))]
        usual = sum(known) / max(len(known), 1)
        return sum(one.seconds_for(one.left) or usual * one.left for one in self._under_way())

    def progress(self) -> list[str]:
        return [
            f"{one.method}: {one.to_encode - one.left} of {one.to_encode} samples encoded" for one in self._under_way()
        ]

    def causes_of_failure(self) -> Iterator[str]:
        causes = {(self._gatherings[encoding].method, error): None for encoding, error in self._errors.items()}
        return (f"The features of {method} could not be computed.\n{error}".strip() for method, error in causes)

    def _under_way(self) -> list[Gathering]:
        return [one for one in self._gatherings.values() if not one.done and one.encoding not in self._errors]
