"""Working through a cohort's scans on several threads, and keeping each one's samples in the cache."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from data_prep.cohort.cache import Cache
from data_prep.cohort.keys import Keys
from data_prep.errors import InputError
from data_prep.manifest.samples import Manifest
from data_prep.manifest.source import Source
from data_prep.memory_budget import MemoryBudget, explaining_shortage
from data_prep.sampling.samples import SampleFacts, Sampler
from data_prep.settings import DataSettings

Progress = Callable[[int, int], None]  # told the scans done and their total
Result = TypeVar("Result")


class Scans:
    """A manifest's files, each with its cache key or the reason why it cannot be used."""

    def __init__(self, manifest: Manifest, settings: DataSettings, workers: int) -> None:
        self.manifest, self.settings, self._workers = manifest, settings, workers
        self.cache = Cache(settings.cache, settings.manifest)
        self.faults: dict[Path, str] = {}
        self._keying = Keys(manifest, settings, self.cache)
        self.keys = self._for_each(self._keying.of_scan)
        self.cache.remember_digests()
        self.cohort_key = self._keying.of_cohort(self.keys)

    def sample(self, sampler: Sampler, working_space: int, progress: Progress | None) -> dict[Path, list[SampleFacts]]:
        """Add to the cache each scan that it lacks. A file that fails goes to `faults`, and not into the result."""
        memory = MemoryBudget()

        def cached_facts(source: Source) -> list[SampleFacts]:
            key = self.keys[source.file]
            if (facts := self.cache.facts(key)) is not None:
                return facts
            with memory.for_one_scan(working_space) as reserve:
                samples = sampler(source, reserve)
            if self._keying.of_scan(source) != key:
                raise InputError("it changed while it was being read; run the command again")
            self.cache.store(key, samples)
            return samples.facts

        return self._for_each(cached_facts, progress)

    def _for_each(self, work: Callable[[Source], Result], progress: Progress | None = None) -> dict[Path, Result]:
        """Threads suffice, as decoding and resampling release the GIL, and they import nothing of the user's."""
        scans = {source.file: source for source in self.manifest.sources if source.file not in self.faults}
        results: dict[Path, Result] = {}

        def attempt(source: Source) -> None:
            with explaining_shortage(f"{source.written}, in row {source.rows[0]} of {self.settings.manifest}"):
                try:
                    results[source.file] = work(source)
                except InputError as error:  # only its words are kept, as its traceback holds the whole scan
                    self.faults[source.file] = str(error)

        pool = ThreadPoolExecutor(self._workers)
        try:
            for done, _ in enumerate(pool.map(attempt, scans.values()), start=1):
                if progress:
                    progress(done, len(scans))
        finally:
            pool.shutdown(cancel_futures=True)
        return results
