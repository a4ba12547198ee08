"""Which candidates a short training wrongs: those that learn more slowly, and may yet go further."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

from orchestrator.study.methods import Method

Values = Mapping[str, Any]  # all of a candidate's settings

_SYMMETRIES = ("none", "flips", "all")
MUCH = 2  # times as long, or as slow


@dataclass(frozen=True)
class SlowKind:
    decided_by: Callable[[str], bool]  # given a setting's name
    slowness: Callable[[Values], float]  # above 0


def total_epochs(settings: Values) -> int:
    """Of all stages, whose settings are called `epochs`, `patch_epochs` and so on."""
    return sum(value for name, value in settings.items() if _counts_epochs(name) and isinstance(value, int))


def _counts_epochs(name: str) -> bool:
    return name.rpartition("_")[2] == "epochs"


def _variety(settings: Values) -> float:
    return float(MUCH ** (settings["augment"] + _SYMMETRIES.index(settings["symmetries"])))


LONG = SlowKind(_counts_epochs, total_epochs)
VARIED = SlowKind({"augment", "symmetries"}.__contains__, _variety)
LOW_RATE = SlowKind({"lr", "batch_size"}.__contains__, lambda settings: settings["batch_size"] / settings["lr"])


def slow_kinds(method: Method) -> list[SlowKind]:
    """The ways in which this method's candidates differ in pace, in order of their claim to a place in the final."""
    return [kind for kind in (LONG, VARIED, LOW_RATE) if any(map(kind.decided_by, method.ranges))]


def challengers(method: Method, ranked: list[Values]) -> list[int]:
    """Places in `ranked` of those that might overtake the first, with the kinds taking turns."""
    chains = [_ever_slower([kind.slowness(one) for one in ranked]) for kind in slow_kinds(method)]
    return [place for turn in zip_longest(*chains) for place in turn if place is not None]


def _ever_slower(slowness: list[float]) -> Iterator[int]:
    """The best that is much slower than the one before, and so on up to the slowest."""
    place, most = 0, max(slowness)
    while slowness[place] < most:
        least = min(MUCH * slowness[place], most)
        place = next(other for other, own in enumerate(slowness) if own >= least)
        yield place
