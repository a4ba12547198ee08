"""Which candidates a short training wrongs: those that learn more slowly, and may yet go further."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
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


_KINDS = (
    SlowKind(_counts_epochs, total_epochs),
    SlowKind({"augment", "symmetries"}.__contains__, _variety),
    SlowKind({"lr", "batch_size"}.__contains__, lambda settings: settings["batch_size"] / settings["lr"]),
)


def slow_kinds(method: Method) -> list[SlowKind]:
    """The ways in which this method's candidates differ in pace."""
    return [kind for kind in _KINDS if any(map(kind.decided_by, method.ranges))]


def challenger(kind: SlowKind, ranked: list[Values]) -> int | None:
    """The place of the best that is much slower than the first; failing that, of the slowest. None if that is first."""
    slowness = [kind.slowness(one) for one in ranked]
    least = min(MUCH * slowness[0], max(slowness))
    return next(place for place, own in enumerate(slowness) if own >= least) or None
