"""Working through a cohort's scans on several threads, and keeping each one's samples in the cache."""

from collections.abc import Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from data_prep.cohort.cache import Cache
from data_prep.cohort.keys import Keys
from data_prep.errors import InputError
from data_prep.manifest.samples import Manifest
from data_prep.manifest.source import Source
from data_prep.memory_budget import MemoryBudget, explaining_shortage
from data_prep.sampling.samples import SampleFacts, Sampler, ScanSamples
from data_prep.settings import DataSettings

Progress = Callable[[int, int], None]  # told the scans done and their total
Result = TypeVar("Result")


class Scans:
    """A manifest's files, each with its cache key or the reason why it cannot be used."""

    def __init__(self, manifest: Manifest, settings: DataSettings, workers: int) -> None:
        self.manifest, self.settings, self._workers = manifest, settings, workers
        self.cache = Cache(settings.cache, settings.manifest)
        self.faults: dict[Hashable, str] = {}
        self._keying = Keys(manifest, settings, self.cache)
        self.keys = self._for_each(self._keying.of_scan)
        self.cache.remember_digests()
        self.cohort_key = self._keying.of_cohort(self.keys)

    def sample(
        self, sampler: Sampler, working_space: int, progress: Progress | None
    ) -> dict[Hashable, list[SampleFacts]]:
        """Add to the cache each scan that it lacks. A file that fails goes to `faults`, and not into the result."""
        memory = MemoryBudget()
        sources = {self.keys[source.scan]: source for source in self.manifest.sources if source.scan in self.keys}

        def made(source: Source) -> ScanSamples:
            key = self.keys[source.scan]
            with memory.for_one_scan(working_space) as reserve:
                samples = sampler(source, reserve)
            if self._keying.of_scan(source) != key:
                raise InputError("it changed while it was being read; run the command again")
            self.cache.store(key, samples)
            return samples

        def made_again(key: str) -> ScanSamples:
            try:
                return made(sources[key])
            except InputError as error:
                raise InputError(f"{sources[key].written} cannot be used: {error}.") from error

        def cached_facts(source: Source) -> list[SampleFacts]:
            return self.cache.facts(self.keys[source.scan]) or made(source).facts

        self.cache.remake = made_again
        return self._for_each(cached_facts, progress)

    def _for_each(self, work: Callable[[Source], Result], progress: Progress | None = None) -> dict[Hashable, Result]:
        """Threads suffice, as decoding and resampling release the GIL, and they import nothing of the user's."""
        scans = {source.scan: source for source in self.manifest.sources if source.scan not in self.faults}
        results: dict[Hashable, Result] = {}

        def attempt(source: Source) -> None:
            with explaining_shortage(f"{source.written}, in row {source.rows[0]} of {self.settings.manifest}"):
                try:
                    results[source.scan] = work(source)
                except InputError as error:  # only its words are kept, as its traceback holds the whole scan
                    self.faults[source.scan] = str(error)

        pool = ThreadPoolExecutor(self._workers)
        try:
            for done, _ in enumerate(pool.map(attempt, scans.values()), start=1):
                if progress:
                    progress(done, len(scans))
        finally:
            pool.shutdown(cancel_futures=True)
        return results
