"""A method's candidates: space-filling ones that all outer folds share and, where they help, Optuna's for one fold."""

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from orchestrator.study.ranges import Range
from trainables.contract.request import SettingValues

if TYPE_CHECKING:
    from optuna.distributions import BaseDistribution

SHARED_SHARE = 0.75
FEWEST_FOR_OPTUNA = 16
GENERATION_SIZE = 4
SPARE_POINTS = 10  # for each candidate
MOST_POINTS_OPTIMISED = 200  # beyond this, a plain hypercube is even enough, and optimising it takes seconds


def linear_candidates(ranges: Mapping[str, Range], count: int, seed: int) -> list[SettingValues]:
    """The strongest penalty first, so that it wins a tie. Listed strengths cost so little that they are not counted."""
    if "strength" in ranges and ranges["strength"].kind == "choice":
        others = spread_candidates({name: ranges[name] for name in ranges if name != "strength"}, count, seed)
        tried = [{**one, "strength": value} for one in others for value in dict.fromkeys(ranges["strength"].values)]
    else:
        tried = [dict(one) for one in spread_candidates(ranges, count, seed)]
    return [*sorted(tried, key=lambda one: -one.get("strength", 0))]


def spread_candidates(ranges: Mapping[str, Range], count: int, seed: int) -> list[SettingValues]:
    """A small grid whole, or else a hypercube. Where its points coincide, random ones make up the number."""
    if grid := _whole_grid(ranges, count):
        return grid
    spare = np.random.default_rng(seed).random((SPARE_POINTS * count, len(ranges)))
    points = itertools.chain(_latin_hypercube(count, len(ranges), seed), spare)
    return list(itertools.islice(_distinct_at(ranges, points), count))


def optuna_helps(ranges: Mapping[str, Range], count: int) -> bool:
    """Where there are candidates enough to learn from, yet too few to cover the ranges. docs/search.md has the test."""
    return FEWEST_FOR_OPTUNA <= count < 2 ** (1 + sum(one.kind != "choice" for one in ranges.values()))


def shared_candidates(ranges: Mapping[str, Range], count: int, seed: int) -> tuple[list[SettingValues], int]:
    """The shared candidates, and how many of Optuna's are to follow."""
    if grid := _whole_grid(ranges, count):
        return grid, 0
    shared = list(_distinct_at(ranges, _latin_hypercube(math.ceil(count * SHARED_SHARE), len(ranges), seed)))
    return shared, count - len(shared)


def _whole_grid(ranges: Mapping[str, Range], most: int) -> list[SettingValues]:
    steps = [one.steps for one in ranges.values()]
    if math.prod(len(one) or math.inf for one in steps) > most:
        return []
    return [dict(zip(ranges, row, strict=True)) for row in itertools.product(*steps)]


def _distinct_at(ranges: Mapping[str, Range], points: Iterable[np.ndarray]) -> Iterator[SettingValues]:
    seen = set()
    for point in points:
        candidate = {name: ranges[name].at(float(position)) for name, position in zip(ranges, point, strict=True)}
        if repr(candidate) not in seen:
            seen.add(repr(candidate))
            yield candidate


class Proposer:
    """One outer fold's Optuna study. A generation is asked whole and told whole, so no finishing order matters."""

    def __init__(self, ranges: Mapping[str, Range], seed: int) -> None:
        import optuna

        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self._ranges = ranges
        self._distributions = {name: _distribution(one) for name, one in ranges.items()}
        sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=GENERATION_SIZE)
        self._study = optuna.create_study(direction="maximize", sampler=sampler)
        self._asked: list[optuna.Trial] = []

    def take(self, shared: list[SettingValues]) -> None:
        for candidate in shared:
            self._study.enqueue_trial({name: self._encoded(name, value) for name, value in candidate.items()})
        self.ask(len(shared))

    def ask(self, count: int) -> list[SettingValues]:
        self._asked = [self._study.ask(self._distributions) for _ in range(count)]
        return [{name: self._decoded(name, trial.params[name]) for name in self._ranges} for trial in self._asked]

    def tell(self, scores: list[float]) -> None:
        for trial, score in zip(self._asked, scores, strict=True):
            # Told as the worst score, since TPE learns nothing from a failed trial and would return to it.
            self._study.tell(trial, 0.0 if math.isnan(score) else score)

    # A choice is known to Optuna by its position, because a setting's value may be a list.
    def _encoded(self, name: str, value: Any) -> Any:
        searched = self._ranges[name]
        return searched.values.index(value) if searched.kind == "choice" else value

    def _decoded(self, name: str, value: Any) -> Any:
        searched = self._ranges[name]
        return searched.values[value] if searched.kind == "choice" else searched.rounded(value)


def _distribution(searched: Range) -> "BaseDistribution":
    from optuna import distributions

    if searched.kind == "choice":
        return distributions.CategoricalDistribution(range(len(searched.values)))
    numbers = distributions.IntDistribution if isinstance(searched.low, int) else distributions.FloatDistribution
    return numbers(searched.low, searched.high, log=searched.kind == "log")


@cache  # every outer fold and label fraction asks for the same one
def _latin_hypercube(count: int, dimensions: int, seed: int) -> np.ndarray:
    """One point at the centre of each of `count` equal steps of every range, paired so as to cover the space evenly."""
    from scipy.stats import qmc

    optimization = "random-cd" if count <= MOST_POINTS_OPTIMISED else None
    return qmc.LatinHypercube(dimensions, scramble=False, optimization=optimization, rng=seed).random(count)
