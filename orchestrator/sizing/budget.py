"""The largest study on a ladder that can be run in a given time."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from orchestrator.sizing.ladders import Step
from orchestrator.study.first_methods import Design

SHARE_PLANNED = 0.92  # of the time asked for, so that an error in the estimate seldom overruns it


@dataclass(frozen=True)
class Climbed:
    design: Design
    seconds: float
    missed: Step | None  # the first that there was no time for
    seconds_with_it: float


def climb(least: Design, ladder: Sequence[Step], seconds_of: Callable[[Design], float], minutes: float) -> Climbed:
    """Take each step that fits. One that does not ends its part of the study, and the other parts may still grow."""
    design, seconds, allowed = least, seconds_of(least), SHARE_PLANNED * 60 * minutes
    ended, missed = set[str](), None
    for step in ladder:
        parts = {part for part in ("frozen", "network", "networks", "candidates", "repeats") if getattr(step, part)}
        if parts & ended:
            continue
        if seconds <= allowed and (needed := seconds_of(with_step(design, step))) <= allowed:
            design, seconds = with_step(design, step), needed
        else:
            ended, missed = ended | parts, missed or step
    return Climbed(design, seconds, missed, seconds_of(with_step(design, missed)) if missed else seconds)


def minutes_for(seconds: float) -> int:
    """The fewest in which `climb` would take a study that long."""
    return math.ceil(seconds / SHARE_PLANNED / 60)


def with_step(design: Design, step: Step) -> Design:
    return replace(
        design,
        frozen=_overlaid(design.frozen, step.frozen),
        network=_overlaid(design.network, {"ensemble": step.networks} if step.networks else step.network),
        candidates=step.candidates or design.candidates,
        repeats=step.repeats or design.repeats,
    )


def _overlaid(settings: Mapping[str, object], changes: Mapping[str, object]) -> dict[str, object]:
    return {name: value for name, value in {**settings, **changes}.items() if value is not None}
