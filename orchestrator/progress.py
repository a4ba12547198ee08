"""How a running study stands, for `status` and the live display. It never holds an outer score."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class MethodProgress:
    name: str
    fits_done: int
    fits_planned: int
    best_inner_score: float | None  # each search's best so far, averaged at the largest label fraction that has one


@dataclass(frozen=True)
class Progress:
    methods: list[MethodProgress] = field(default_factory=list)
    metric: str = ""
    seconds_left: float | None = None
    nodes: int = 0
    slots: int = 0
    busy_slots: int = 0
    devices: list[str] = field(default_factory=list)
    waiting: str | None = None  # what for, while no fit can run
    overdue: list[str] = field(default_factory=list)  # fits far past their expected time
    encoding: list[str] = field(default_factory=list)  # how far each frozen encoder has come

    @property
    def fits_done(self) -> int:
        return sum(method.fits_done for method in self.methods)

    @property
    def fits_planned(self) -> int:
        return sum(method.fits_planned for method in self.methods)

    def details(self) -> list[str]:
        lines = []
        if self.nodes:
            on = f" on {'; '.join(self.devices)}" if self.devices else ""
            lines.append(f"{counted(self.nodes, 'node')}, {self.busy_slots} of {counted(self.slots, 'slot')} busy{on}")
        lines += self.encoding
        for method in self.methods:
            score = method.best_inner_score
            best = "" if score is None else f", best inner {self.metric} so far {score:.3f}"
            lines.append(f"{method.name}: {method.fits_done} of at most {method.fits_planned} fits{best}")
        return [*lines, *filter(None, [self.waiting]), *self.overdue]


def counted(count: float, noun: str) -> str:
    return f"{count:,.10g} {noun}{'' if count == 1 else 's'}"


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"
