"""How fast a method's fits go, and how much work one trial should carry."""

import statistics
from collections import defaultdict, deque

from orchestrator.search.fits import Fit

# A trial costs about 15 ms, so work that is quicker than this travels together.
LONGEST_TRIAL_SECONDS = 2.0
SHORTEST_TRIAL_SECONDS = 0.1
RECENT_FITS = 9


def fair_share(ready: int, seconds_each: float, slots: int) -> float:
    """How many of the ready jobs one trial may take. Shares shrink towards the end, so that all slots end together."""
    return max(ready / (2 * slots), SHORTEST_TRIAL_SECONDS / max(seconds_each, 1e-6))


class Pace:
    """Of one method, in seconds for a unit of work."""

    def __init__(self) -> None:
        self.fits = 0
        self._seconds = self._work = self._slowest = 0.0
        # Outer fits apart, as they also draw maps or only predict.
        self._recent: defaultdict[bool, deque[float]] = defaultdict(lambda: deque(maxlen=RECENT_FITS))

    @property
    def mean(self) -> float:
        return self._seconds / self._work

    @property
    def lately(self) -> float:
        """For fits so quick that a worker's imports would long swamp the mean."""
        return statistics.median_low(self._recent[False] or self._recent[True])

    def note(self, fit: Fit, seconds: float) -> None:
        self.fits += 1
        self._seconds += seconds
        self._work += fit.work
        if not fit.request.parts:
            self._slowest = max(self._slowest, seconds / fit.work)
        self._recent[fit.request.keep_model].append(seconds / fit.work)

    def longest(self, fit: Fit) -> float:
        """Its seconds at the slowest pace so far. An average whose snapshots have gone trains its models again."""
        retraining = sum(len(part.train if part.labelled is None else part.labelled) for part in fit.request.parts)
        return self._slowest * (fit.work + retraining)

    def expected(self, fit: Fit) -> float | None:
        """Its seconds, by a median, as a worker's first fit also pays for imports."""
        recent = self._recent[fit.request.keep_model]
        return statistics.median_low(recent) * fit.work if recent else None
