"""Gathers a frozen encoder's features of the whole cohort: from the cache, and from chunks that workers encode."""

import itertools
from collections import defaultdict, deque
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from data_prep.cohort.feature_cache import FeatureCache
from data_prep.cohort.prepared import Cohort
from data_prep.hashing import bytes_digest
from orchestrator.search.encodings import ARRAYS, Encoding
from orchestrator.search.pace import LONGEST_TRIAL_SECONDS, fair_share
from orchestrator.storage.feature_files import RowWriter, is_sound

FIRST_CHUNK_ROWS = 2  # until the pace is known
CHUNK_BYTES = 2**23  # of features, which travel back in one reply
NO_PLACES = np.empty(0, np.float16)


@dataclass(frozen=True)
class Chunk:
    """Samples for one worker to encode."""

    encoding: Encoding
    method: str  # the first that needed them
    rows: tuple[int, ...]

    @property
    def key(self) -> str:
        return f"{self.encoding.key}/{self.rows[0]}"


class BadFeatures(Exception):
    """An encoder gave what no head may be fitted to."""


def uncached_samples(encoding: Encoding, cohort: Cohort, cache: Path) -> int:
    """How many samples a study would have to encode. It writes nothing."""
    cached = FeatureCache(cache, encoding.key, cohort.pixels.shape[1:])
    return sum(not cached.has(pixel_hash) for pixel_hash in set(cohort.pixel_hashes))


class Gathering:
    """Where the run folder has sound files already, it is `done` at once, and needs no cache."""

    def __init__(self, encoding: Encoding, method: str, files: Mapping[str, Path], cohort: Cohort, cache: Path) -> None:
        self.encoding, self.method = encoding, method
        self._files, self._cohort = {name: files[name] for name in ARRAYS}, cohort
        self._cache = FeatureCache(cache, encoding.key, cohort.pixels.shape[1:])
        self._writer: RowWriter | None = None
        self._missing: defaultdict[str, list[int]] = defaultdict(list)  # exact copies are encoded once
        self._seconds_each: float | None = None
        self._bytes_each = 1
        if not all(map(is_sound, self._files.values())):
            for row, pixel_hash in enumerate(cohort.pixel_hashes):
                self._missing[pixel_hash].append(row)
            for pixel_hash in list(self._missing):
                if cached := self._cache.load(pixel_hash, ARRAYS):
                    self._place(pixel_hash, cached)
        self._untaken = deque(rows[0] for rows in self._missing.values())
        self.to_encode = len(self._untaken)

    @property
    def done(self) -> bool:
        return not self._missing

    @property
    def left(self) -> int:
        return len(self._missing)

    def seconds_for(self, samples: int) -> float | None:
        return None if self._seconds_each is None else self._seconds_each * samples

    def peek(self, slots: int = 1) -> Chunk | None:
        size = FIRST_CHUNK_ROWS
        if each := self._seconds_each:
            share = fair_share(len(self._untaken), each, slots)
            size = max(1, int(min(share, LONGEST_TRIAL_SECONDS / each, CHUNK_BYTES / self._bytes_each)))
        rows = tuple(itertools.islice(self._untaken, size))
        return Chunk(self.encoding, self.method, rows) if rows else None

    def take(self, slots: int) -> Chunk:
        chunk = self.peek(slots)
        assert chunk
        for _ in chunk.rows:
            self._untaken.popleft()
        return chunk

    def put_back(self, chunk: Chunk) -> None:
        self._untaken.extendleft(reversed(chunk.rows))

    def collect(self, chunk: Chunk, arrays: Mapping[str, np.ndarray], seconds: float) -> None:
        """`arrays` are as `encode` gives them."""
        self._check_pixels(chunk.rows)
        self._seconds_each = seconds / len(chunk.rows)
        samples = {
            self._cohort.pixel_hashes[row]: {name: arrays[name][at] if name in arrays else NO_PLACES for name in ARRAYS}
            for at, row in enumerate(chunk.rows)
        }
        if not all(self._place(pixel_hash, sample) for pixel_hash, sample in samples.items()):
            raise BadFeatures("The encoder gives some samples more features or places than others.")
        self._cache.store(samples)

    def abandon(self) -> None:
        if self._writer and not self.done:
            self._writer.abandon()

    def _check_pixels(self, rows: tuple[int, ...]) -> None:
        """Features are cached under the index's hashes, so those of other pixels would be served to every later run."""
        cohort, pixels = self._cohort, self._cohort.pixels
        if any(bytes_digest(pixels[row].tobytes()) != cohort.pixel_hashes[row] for row in rows):
            raise BadFeatures(f"{cohort.pixels_file} is damaged. Delete it, and `nestfold run` makes it again.")

    def _place(self, pixel_hash: str, sample: Mapping[str, np.ndarray]) -> bool:
        self._writer = self._writer or RowWriter(self._files, len(self._cohort.pixel_hashes), sample)
        if not self._writer.takes(sample):
            return False
        self._bytes_each = sum(array.nbytes for array in sample.values())
        self._writer.write(self._missing[pixel_hash], sample)
        if len(self._missing) == 1:
            self._writer.finish()
        del self._missing[pixel_hash]
        return True
