"""Sizing a first study to its cohort, this machine and the time that its user has."""

from dataclasses import dataclass, replace

import numpy as np

from orchestrator.progress import counted, duration
from orchestrator.sizing.budget import Climbed, climb, minutes_for, with_step
from orchestrator.sizing.ladders import ladder_for
from orchestrator.sizing.rehearsal import Outline, rehearsal
from orchestrator.study.first_methods import Design

LARGEST_PATCH = 64  # mm; anything larger shows anatomy, which has a left and a right


@dataclass(frozen=True)
class Sized:
    design: Design
    words: list[str]  # on its time, and on what more would add
    models: list[str]  # whose published weights it needs


def size_study(outline: Outline, start: Design, minutes: float) -> Sized:
    least, *ladder = ladder_for(outline.kind, "split" in start.folds)
    start = with_step(start, least)
    start = replace(start, network={**start.network, "symmetries": _symmetries(outline)})
    with rehearsal(outline, start) as timed:
        climbed = climb(start, ladder, timed.seconds, minutes)
        time = f"`run` should take about {duration(climbed.seconds)} on {timed.machine}."
        return Sized(climbed.design, [time, _advice(climbed, minutes)], timed.published_models(climbed.design))


def _symmetries(outline: Outline) -> str:
    """A lesion is the same lesion when it is mirrored or turned."""
    samples = outline.data.preprocessing(outline.kind)
    extent = np.multiply(samples.shape, samples.spacing or np.inf).max()
    if outline.sided or not (samples.crop or (outline.kind == "volume" and extent <= LARGEST_PATCH)):
        return "none"
    axes = list(zip(samples.shape, samples.proportions or (1,) * len(samples.shape), strict=True))
    return "all" if len(set(axes)) < len(axes) else "flips"


def _advice(climbed: Climbed, minutes: float) -> str:
    if climbed.seconds > 60 * minutes:
        return (
            f"It cannot be done in {counted(minutes, 'minute')} here, as this is the smallest study worth running. "
            "More cores would shorten it."
        )
    if climbed.missed is None:
        return "More time is unlikely to raise the scores."
    return f"`--minutes {minutes_for(climbed.seconds_with_it)}` would add {climbed.missed.adds}."
