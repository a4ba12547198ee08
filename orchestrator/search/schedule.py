"""Drives many searches at once: which fit is next, and who was waiting for it. Replaying it is resuming."""

import heapq
import itertools
import statistics
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from orchestrator.progress import MethodProgress
from orchestrator.search.fits import Fit, FitMaker
from orchestrator.search.halving import Search, SearchPlan, Steps
from orchestrator.storage.records import DamagedRecord, FitStore, Record

SAME_ERRORS_TO_STOP = 3


class _RunningSearch:
    """How far one search has come."""

    def __init__(self, search: Search, priority: int) -> None:
        self.search, self.priority = search, priority
        self.steps: Steps = search.steps()
        self.awaited: set[str] = set()
        self.fits_ahead, self.work_ahead = search.plan.fits, search.plan.work

    def end(self) -> None:
        self.fits_ahead, self.work_ahead = 0, 0.0


@dataclass
class _Spent:
    """One method's finished fits."""

    fits: int = 0
    seconds: float = 0.0
    work: float = 0.0
    slowest_pace: float = 0.0  # seconds for a unit of work


class Schedule:
    def __init__(self, plans: list[SearchPlan], maker: FitMaker, store: FitStore, tell: Callable[[str], None]) -> None:
        self.maker, self._store, self._tell = maker, store, tell
        self.fits: dict[str, Fit] = {}
        self.records: dict[str, Record] = {}
        self.errors: dict[str, str] = {}
        self._error_details: dict[str, str] = {}
        self.searches = [Search(plan, maker, self.records) for plan in plans]
        self._waiting: dict[str, list[_RunningSearch]] = {}
        self._ready: list[tuple[int, float, int, str]] = []
        self._order = itertools.count()
        self._same_errors: Counter[tuple[str, str]] = Counter()
        self._spent: defaultdict[str, _Spent] = defaultdict(_Spent)
        # One group at a time, so that its snapshots are used before others push them out.
        groups = {
            group: rank for rank, group in enumerate(dict.fromkeys((p.repeat, p.fraction, p.method) for p in plans))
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
        return all(self.refit_record(search) for search in self.searches)

    @property
    def fits_left(self) -> int:
        """An upper bound, as fits not yet asked for may turn out to be shared."""
        return len(self._waiting) + sum(max(running.fits_ahead, 0) for running in self._running)

    def refit_record(self, search: Search) -> Record | None:
        record = self.records.get(search.refit.key) if search.refit else None
        return record if record and not record.diverged else None

    def seconds_left(self) -> float | None:
        """Of one worker's time, at the pace of each method's finished fits."""
        pace = {method: spent.seconds / spent.work for method, spent in self._spent.items()}
        if not pace:
            return None
        usual = sum(pace.values()) / len(pace)
        asked = sum(pace.get(self.fits[key].method, usual) * self.fits[key].work for key in self._waiting)
        return asked + sum(pace.get(one.search.plan.method, usual) * max(one.work_ahead, 0) for one in self._running)

    def longest_expected(self, fit: Fit) -> float | None:
        """Its seconds at the slowest pace of its method's finished fits, if there are any."""
        return self._spent[fit.method].slowest_pace * fit.work if fit.method in self._spent else None

    def name_of(self, fit: Fit) -> str:
        searched = self.maker.study.methods[fit.method].ranges
        settings = "".join(f"{name} {fit.request.settings[name]}, " for name in searched)
        held_out = " and ".join(fit.split.held_out) or "none"
        return (
            f"{fit.method} ({settings}{fit.fraction:.0%} of the labels, held-out folds {held_out}, key {fit.key[:8]})"
        )

    def progress(self) -> list[MethodProgress]:
        left = Counter(self.fits[key].method for key in self._waiting)
        scores: dict[str, dict[float, list[float]]] = {search.plan.method: {} for search in self.searches}
        for running in self._running:
            plan = running.search.plan
            left[plan.method] += max(running.fits_ahead, 0)
            if running.search.best_score is not None:
                scores[plan.method].setdefault(plan.fraction, []).append(running.search.best_score)
        done = {method: self._spent.get(method, _Spent()).fits for method in scores}
        best = {method: statistics.fmean(its[max(its)]) if its else None for method, its in scores.items()}
        return [MethodProgress(method, done[method], done[method] + left[method], best[method]) for method in scores]

    def causes_of_failure(self) -> Iterator[str]:
        for error, count in Counter(self.errors.values()).items():
            methods = ", ".join(sorted({self.fits[key].method for key, one in self.errors.items() if one == error}))
            yield f"{count} fit(s) of {methods} failed:\n{error}\n{self._error_details[error]}".strip()
        for method, count in Counter(search.plan.method for search in self.searches if search.diverged).items():
            yield f"{method} has no model in {count} fold(s), because training diverged. Lower its `lr`."

    def peek(self) -> Fit | None:
        while self._ready and self._ready[0][-1] not in self._waiting:
            heapq.heappop(self._ready)
        return self.fits[self._ready[0][-1]] if self._ready else None

    def take(self) -> Fit:
        return self.fits[heapq.heappop(self._ready)[-1]]

    def put_back(self, fit: Fit) -> None:
        heapq.heappush(self._ready, (-1, 0.0, next(self._order), fit.key))

    def collect(self, fit: Fit) -> bool:
        """Take in a fit's record if it is there, and let the searches that waited for it go on."""
        if not self._found(fit):
            return False
        for running in self._waiting.pop(fit.key, []):
            running.awaited.remove(fit.key)
            if not running.awaited:
                self._advance(running)
        return True

    def fail(self, fit: Fit, error: str, detail: str = "") -> None:
        """No search goes on without one of its fits. A method that keeps failing in one way is given up."""
        self.errors[fit.key] = error
        self._error_details[error] = detail
        self._same_errors[fit.method, error] += 1
        hopeless = self._same_errors[fit.method, error] >= SAME_ERRORS_TO_STOP and fit.method not in self._spent
        for running in self._running:
            if fit.key in running.awaited or (hopeless and running.search.plan.method == fit.method):
                running.end()
                for key in running.awaited:
                    self._waiting[key].remove(running)
                    if not self._waiting[key]:
                        del self._waiting[key]
                running.awaited = set()

    def _advance(self, running: _RunningSearch) -> None:
        for batch in running.steps:
            running.fits_ahead -= len(batch)
            running.work_ahead -= sum(fit.work for fit in batch)
            for fit in batch:
                self.fits.setdefault(fit.key, fit)
                if fit.key in running.awaited or (fit.key not in self._waiting and self._found(fit)):
                    continue
                if fit.key not in self._waiting:
                    # The longest first, so that no slot is left with one at the very end.
                    heapq.heappush(self._ready, (running.priority, -fit.work, next(self._order), fit.key))
                self._waiting.setdefault(fit.key, []).append(running)
                running.awaited.add(fit.key)
            if running.awaited:
                return
        running.end()

    def _found(self, fit: Fit) -> bool:
        if fit.key in self.records:
            return True
        try:
            record = self._store.record(fit.key)
        except DamagedRecord as damage:
            self._tell(str(damage))
            return False
        if record:
            self.records[fit.key] = record
            self.errors.pop(fit.key, None)
            spent = self._spent[fit.method]
            spent.fits += 1
            spent.seconds += record.seconds
            spent.work += fit.work
            spent.slowest_pace = max(spent.slowest_pace, record.seconds / fit.work)
        return record is not None
