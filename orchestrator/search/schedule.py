"""Drives many searches at once: which fit is next, and who was waiting for it. Replaying it is resuming."""

import heapq
import itertools
import statistics
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

from orchestrator.progress import MethodProgress
from orchestrator.search.fits import Fit, FitMaker
from orchestrator.search.frozen_features import FrozenFeatures
from orchestrator.search.gathering import Chunk
from orchestrator.search.halving import Search, SearchPlan, Steps
from orchestrator.search.pace import Pace
from orchestrator.storage.held_records import HeldRecords
from orchestrator.storage.records import DamagedRecord, FitStore, Record
from trainables.recipes import catalogue

SAME_ERRORS_TO_STOP = 3

Job = Fit | Chunk


class _RunningSearch:
    """How far one search has come."""

    def __init__(self, search: Search, priority: int) -> None:
        self.search, self.priority = search, priority
        self.steps: Steps = search.steps()
        self.batches = 0
        self.awaited: set[str] = set()
        self.fits_ahead, self.work_ahead = search.plan.fits, search.plan.work

    def end(self) -> None:
        self.fits_ahead, self.work_ahead, self.awaited = 0, 0.0, set()


class Schedule:
    def __init__(
        self,
        plans: list[SearchPlan],
        maker: FitMaker,
        store: FitStore,
        tell: Callable[[str], None],
        cache: Path | None = None,
    ) -> None:
        """`cache` stands in for the study's own."""
        self.maker, self.store, self._tell = maker, store, tell
        self.fits: dict[str, Fit] = {}
        self.records = HeldRecords(store)
        self.errors: dict[str, str] = {}
        self.features = FrozenFeatures(maker.cohort, cache or maker.study.data.cache)
        self.searches = [Search(plan, maker, self.records) for plan in plans]
        methods = {plan.method for plan in plans}
        self.linear = {name for name in methods if catalogue.is_linear(maker.study.methods[name].recipe)}
        self._error_details: dict[str, str] = {}
        self._same_errors: Counter[tuple[str, str]] = Counter()
        self._waiting: dict[str, list[_RunningSearch]] = {}
        self._fits_asked: Counter[str] = Counter()  # of those that are waited for, by method
        self._work_asked: defaultdict[str, float] = defaultdict(float)
        self._ready: list[tuple[int, int, float, int, str]] = []
        self._order = itertools.count()
        self._paces: defaultdict[str, Pace] = defaultdict(Pace)
        # One group at a time, so that its snapshots are used before others push them out. Linear fits come first
        # and together: they claim no GPU, and a worker is reused only for an equal claim.
        ordered = sorted(plans, key=lambda plan: plan.method not in self.linear)
        groups = {
            group: rank for rank, group in enumerate(dict.fromkeys((p.repeat, p.fraction, p.method) for p in ordered))
        }
        self._running = [
            _RunningSearch(s, groups[s.plan.repeat, s.plan.fraction, s.plan.method]) for s in self.searches
        ]
        for running in self._running:
            self._advance(running)

    @property
    def over(self) -> bool:
        return not self._waiting

    @property
    def complete(self) -> bool:
        return self.over and all(self.refit_record(search) for search in self.searches)

    @property
    def fits_left(self) -> int:
        """An upper bound, as fits not yet asked for may turn out to be shared."""
        return len(self._waiting) + sum(max(running.fits_ahead, 0) for running in self._running)

    @property
    def fits_ready(self) -> int:
        return len(self._ready)

    def refit_record(self, search: Search) -> Record | None:
        record = self.records.get(search.refit.key) if search.refit else None
        return record if record and not record.diverged else None

    def seconds_left(self) -> float | None:
        """Of one worker's time. A method with no finished fit counts at the pace of the others of its kind."""
        work = self._work_asked.copy()
        for running in self._running:
            work[running.search.plan.method] += max(running.work_ahead, 0)
        seconds = self.features.seconds_left()
        for method, left in work.items():
            alike = [name for name in self._paces if (name in self.linear) == (method in self.linear)]
            if known := [method] if method in self._paces else alike:
                paces = [self._paces[name] for name in known]
                seconds += left * statistics.fmean(one.lately if method in self.linear else one.mean for one in paces)
            elif left > 0 and method not in self.linear:
                return None
        return seconds or None

    def expected_seconds(self, fit: Fit) -> float | None:
        return self._paces[fit.method].expected(fit) if fit.method in self._paces else None

    def longest_expected(self, job: Job) -> float | None:
        """None where nothing like it has finished."""
        if isinstance(job, Chunk):
            return self.features.expected_seconds(job)
        return self._paces[job.method].longest(job) if job.method in self._paces else None

    def name_of(self, job: Job) -> str:
        if isinstance(job, Chunk):
            return f"encoding of {len(job.rows)} sample(s) for {job.method}"
        searched = self.maker.study.methods[job.method].ranges
        settings = "".join(f"{name} {job.request.settings[name]}, " for name in searched)
        held_out = " and ".join(job.split.held_out) or "none"
        where = f"{job.fraction:.0%} of the labels, held-out folds {held_out}"
        return f"fit of {job.method} ({settings}{where}, key {job.key[:8]})"

    def progress(self) -> list[MethodProgress]:
        left = self._fits_asked.copy()
        scores: dict[str, dict[float, list[float]]] = {search.plan.method: {} for search in self.searches}
        for running in self._running:
            plan = running.search.plan
            left[plan.method] += max(running.fits_ahead, 0)
            if running.search.best_score is not None:
                scores[plan.method].setdefault(plan.fraction, []).append(running.search.best_score)
        done = {method: self._paces.get(method, Pace()).fits for method in scores}
        best = {method: statistics.fmean(its[max(its)]) if its else None for method, its in scores.items()}
        return [MethodProgress(method, done[method], done[method] + left[method], best[method]) for method in scores]

    def causes_of_failure(self) -> Iterator[str]:
        yield from self.features.causes_of_failure()
        for error, count in Counter(self.errors.values()).items():
            methods = ", ".join(sorted({self.fits[key].method for key, one in self.errors.items() if one == error}))
            yield f"{count} fit(s) of {methods} failed:\n{error}\n{self._error_details[error]}".strip()
        for method, count in Counter(search.plan.method for search in self.searches if search.diverged).items():
            yield f"{method} has no model in {count} fold(s), because training diverged. Lower its `lr`."

    def peek(self) -> Job | None:
        """Features come first, as fits wait for them."""
        for fit, has_features in self.features.release():
            if has_features and fit.key in self._waiting:
                self._make_ready(fit, self._waiting[fit.key][0])
            else:
                self._end_searches(self._waiting.get(fit.key, []))
        if chunk := self.features.peek():
            return chunk
        while self._ready and self._ready[0][-1] not in self._waiting:
            heapq.heappop(self._ready)
        return self.fits[self._ready[0][-1]] if self._ready else None

    def take(self, slots: int = 1) -> Job:
        """What `peek` has just given. A chunk is cut to a size that leaves work for the other slots."""
        if chunk := self.features.peek():
            return self.features.take(chunk, slots)
        return self.fits[heapq.heappop(self._ready)[-1]]

    def put_back(self, job: Job) -> None:
        if isinstance(job, Chunk):
            self.features.put_back(job)
        else:
            heapq.heappush(self._ready, (-1, 0, 0.0, next(self._order), job.key))

    def collect(self, fit: Fit) -> bool:
        """Take in a fit's record if it is there, and let the searches that waited for it go on."""
        if not self._found(fit):
            return False
        for running in self._stop_waiting(fit.key):
            running.awaited.remove(fit.key)
            if not running.awaited:
                self._advance(running)
        return True

    def fail(self, job: Job, error: str, detail: str = "") -> None:
        """No search goes on without one of its fits. A method that keeps failing in one way is given up."""
        if isinstance(job, Chunk):
            self.features.fail(job, f"{error}\n{detail}")
            self.peek()
            return
        self.errors[job.key] = error
        self._error_details[error] = detail
        self._same_errors[job.method, error] += 1
        self._end_searches(self._waiting.get(job.key, []))
        if self._same_errors[job.method, error] >= SAME_ERRORS_TO_STOP and job.method not in self._paces:
            self._end_searches([running for running in self._running if running.search.plan.method == job.method])

    def _end_searches(self, searches: list[_RunningSearch]) -> None:
        for running in list(searches):
            for key in running.awaited:
                self._waiting[key].remove(running)
                if not self._waiting[key]:
                    self._stop_waiting(key)
            running.end()

    def _advance(self, running: _RunningSearch) -> None:
        for batch in running.steps:
            running.batches += 1
            running.fits_ahead -= len(batch)
            running.work_ahead -= sum(fit.work for fit in batch)
            for asked in batch:
                fit = self.fits.setdefault(asked.key, asked)
                if fit.key in running.awaited or (fit.key not in self._waiting and self._found(fit)):
                    continue
                if fit.key not in self._waiting:
                    self._waiting[fit.key] = []
                    self._fits_asked[fit.method] += 1
                    self._work_asked[fit.method] += fit.work
                    if not self.features.holds_back(fit):
                        self._make_ready(fit, running)
                self._waiting[fit.key].append(running)
                running.awaited.add(fit.key)
            if running.awaited:
                return
        running.end()

    def _make_ready(self, fit: Fit, asker: _RunningSearch) -> None:
        # The search that is furthest behind first, so that none runs alone at the end, waiting at each of its rungs.
        # Then the longest fit, so that no slot is left with one.
        # An average goes before all, while the snapshots of its models are there.
        priority = -1 if fit.request.parts else asker.priority
        heapq.heappush(self._ready, (priority, asker.batches, -fit.work, next(self._order), fit.key))

    def _stop_waiting(self, key: str) -> list[_RunningSearch]:
        if key not in self._waiting:
            return []
        fit = self.fits[key]
        self._fits_asked[fit.method] -= 1
        self._work_asked[fit.method] -= fit.work
        return self._waiting.pop(key)

    def _found(self, fit: Fit) -> bool:
        if fit.key in self.records:
            return True
        try:
            record = self.store.record(fit.key)
        except DamagedRecord as damage:
            self._tell(str(damage))
            return False
        if record:
            self.records.add(fit.key, record)
            self.errors.pop(fit.key, None)
            self._paces[fit.method].note(fit, record.seconds)
        return record is not None
