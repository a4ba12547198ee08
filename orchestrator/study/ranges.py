"""A range: the values among which a search chooses one setting."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self, get_args

from orchestrator.study.faults import unknown

RangeKind = Literal["choice", "log", "uniform", "int"]
KINDS: tuple[RangeKind, ...] = get_args(RangeKind)


@dataclass(frozen=True)
class Range:
    kind: RangeKind
    values: tuple[Any, ...]  # the choices, or else the low end and the high one

    @classmethod
    def parse(cls, written: Mapping[Any, object]) -> Self:
        """From a study file's form, such as `{"log": [1e-5, 1e-2]}`. Raises ValueError."""
        if len(written) != 1:
            raise ValueError(f"a range has exactly one of {', '.join(KINDS)}, as in {{log: [1e-5, 1e-2]}}")
        [(kind, values)] = written.items()
        if kind not in KINDS:
            raise ValueError(unknown(str(kind), KINDS, "range"))
        if not isinstance(values, list) or not values:
            raise ValueError(f"`{kind}` takes a list, found {values!r}")
        if kind != "choice":
            numbers = (int,) if kind == "int" else (int, float)
            numeric = all(isinstance(value, numbers) and not isinstance(value, bool) for value in values)
            if len(values) != 2 or not numeric or values[0] >= values[1]:
                whole = "whole " if kind == "int" else ""
                raise ValueError(f"`{kind}` takes two {whole}numbers, the lower first, found {values}")
            if kind == "log" and values[0] <= 0:
                raise ValueError(f"a `log` range must lie above 0, found {values}")
        return cls(kind, tuple(values))

    def written(self) -> dict[str, list[Any]]:
        return {self.kind: list(self.values)}

    @property
    def low(self) -> Any:
        return self.values[0]

    @property
    def high(self) -> Any:
        return self.values[-1]

    @property
    def steps(self) -> Sequence[Any]:
        """Every value; none where the range is continuous."""
        if self.kind == "choice":
            return self.values
        return range(self.low, self.high + 1) if isinstance(self.low, int) else ()

    def at(self, position: float) -> Any:
        """The value at a position from 0 up to 1."""
        if self.kind == "log":
            return self.rounded(self.low * (self.high / self.low) ** position)
        if steps := self.steps:
            return steps[int(position * len(steps))]
        return self.rounded(self.low + (self.high - self.low) * position)

    def rounded(self, value: float) -> Any:
        """Four digits: a paper can print the setting exactly, and a last bit cannot change a key between machines."""
        short = round(value) if isinstance(self.low, int) else float(f"{value:.4g}")
        return min(max(short, self.low), self.high)
