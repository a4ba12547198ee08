"""Proposing a method's candidates: space-filling ones that all outer folds share, then Optuna's for one fold."""

import itertools
import math
from typing import Any

import numpy as np

from orchestrator.study.methods import Method, Settings, ranges_of

SHARED_SHARE = 0.75
GENERATION_SIZE = 4
DESIGNS_TRIED = 50


class Space:
    def __init__(self, method: Method) -> None:
        self.ranges = ranges_of(method)

    def design(self, count: int, seed: int) -> tuple[list[Settings], int]:
        """The shared candidates, and how many adaptive ones are to follow. A small grid is tried whole."""
        steps = [_steps(kind, values) for kind, values in self.ranges.values()]
        if math.prod(len(one) or math.inf for one in steps) <= count:
            return [dict(zip(self.ranges, row, strict=True)) for row in itertools.product(*steps)], 0
        shared: list[Settings] = []
        for point in _spread_points(math.ceil(count * SHARED_SHARE), len(self.ranges), seed):
            candidate = {name: _at(*self.ranges[name], at) for name, at in zip(self.ranges, point, strict=True)}
            if candidate not in shared:
                shared.append(candidate)
        return shared, count - len(shared)


class Proposer:
    """One outer fold's Optuna study. A generation is asked whole and told whole, so no finishing order matters."""

    def __init__(self, space: Space, seed: int) -> None:
        import optuna

        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self._ranges = space.ranges
        self._distributions = {name: _distribution(*bounds) for name, bounds in space.ranges.items()}
        sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=GENERATION_SIZE)
        self._study = optuna.create_study(direction="maximize", sampler=sampler)
        self._asked: list[optuna.Trial] = []

    def take(self, shared: list[Settings]) -> None:
        for candidate in shared:
            self._study.enqueue_trial({name: self._encoded(name, value) for name, value in candidate.items()})
        self.ask(len(shared))

    def ask(self, count: int) -> list[Settings]:
        self._asked = [self._study.ask(self._distributions) for _ in range(count)]
        return [{name: self._decoded(name, trial.params[name]) for name in self._ranges} for trial in self._asked]

    def tell(self, scores: list[float]) -> None:
        for trial, score in zip(self._asked, scores, strict=True):
            # Told as the worst score, since TPE learns nothing from a failed trial and would return to it.
            self._study.tell(trial, 0.0 if math.isnan(score) else score)

    # A choice is known to Optuna by its position, because a setting's value may be a list.
    def _encoded(self, name: str, value: Any) -> Any:
        kind, values = self._ranges[name]
        return values.index(value) if kind == "choice" else value

    def _decoded(self, name: str, value: Any) -> Any:
        kind, values = self._ranges[name]
        return values[value] if kind == "choice" else _tidy(value, values)


def _distribution(kind: str, values: list[Any]) -> Any:
    from optuna import distributions

    if kind == "choice":
        return distributions.CategoricalDistribution(range(len(values)))
    numbers = distributions.IntDistribution if isinstance(values[0], int) else distributions.FloatDistribution
    return numbers(values[0], values[1], log=kind == "log")


def _steps(kind: str, values: list[Any]) -> Any:
    """Every value of a range; none where it is continuous."""
    if kind == "choice":
        return values
    return range(values[0], values[1] + 1) if isinstance(values[0], int) else ()


def _at(kind: str, values: list[Any], position: float) -> Any:
    if kind == "log":
        return _tidy(values[0] * (values[1] / values[0]) ** position, values)
    if steps := _steps(kind, values):
        return steps[int(position * len(steps))]
    return _tidy(values[0] + (values[1] - values[0]) * position, values)


def _tidy(value: float, bounds: list[Any]) -> Any:
    """Four digits: a paper can print the setting exactly, and a last bit cannot change a key between machines."""
    tidy = round(value) if isinstance(bounds[0], int) else float(f"{value:.4g}")
    return min(max(tidy, bounds[0]), bounds[1])


def _spread_points(count: int, dimensions: int, seed: int) -> np.ndarray:
    """The Latin hypercube, of several drawn, whose closest two points lie farthest apart."""
    from scipy.spatial.distance import pdist

    generator = np.random.default_rng(seed)
    centres = np.tile((np.arange(count)[:, None] + 0.5) / count, dimensions)
    designs = [generator.permuted(centres, axis=0) for _ in range(DESIGNS_TRIED if count <= 200 else 1)]
    return max(designs, key=lambda points: pdist(points[:200]).min(initial=np.inf))
