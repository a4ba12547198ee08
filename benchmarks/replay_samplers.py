"""Whether Optuna's samplers gain on an even spread of candidates, in the product's search at several budgets.

    python -m benchmarks.replay_samplers [--surface recorded|bowl] [--samplers TPE GP QMC] [--candidates N ...]

A sampler may propose any settings, and few were recorded. So scores here are synthetic: a smooth surface plus noise.
The sampler proposes the last quarter of the candidates.
"""

import argparse
import warnings
from abc import ABC, abstractmethod
from dataclasses import replace
from functools import cache, partial
from typing import Any
from unittest import mock

import numpy as np
import optuna
import pandas as pd
from sklearn.gaussian_process import GaussianProcessRegressor, kernels

from benchmarks.replay import with_interval
from benchmarks.replay_curves import RANGES, SAMPLES, Curves, coordinates, planned, searched
from orchestrator.hashing import seed_from
from orchestrator.search.candidates import shared_candidates, spread_candidates
from trainables.contract.request import SettingValues

EPOCHS = 18
SAMPLERS = {
    "TPE": optuna.samplers.TPESampler,
    "GP": optuna.samplers.GPSampler,
    "QMC": lambda seed, n_startup_trials: optuna.samplers.QMCSampler(seed=seed, scramble=True),
}


class Surface(ABC):
    samples: int
    ranges: dict[str, Any]
    noise: float

    @abstractmethod
    def truth(self, settings: SettingValues, epochs: int, seed: int) -> float: ...

    def score(self, settings: SettingValues, epochs: int, scored: int, other: int, seed: int) -> float:
        """Half of the noise lasts from a fit's early score to its last."""
        fit = seed, settings, scored, other
        draws = [np.random.default_rng(seed_from(*fit, when)).normal() for when in (0, epochs)]
        return self.truth(settings, epochs, seed) + self.noise * sum(draws) / 2**0.5


class Recorded(Surface):
    """Through the recorded means, with noise as large as the recorded."""

    def __init__(self, curves: Curves) -> None:
        whole = 1 << (len(curves.candidates).bit_length() - 1)  # Sobol points are balanced in powers of two
        scores = curves.scores[:whole]
        self._epochs, means = curves.epochs, np.nanmean(scores, axis=(1, 2))
        own = scores - means[:, None, None]
        self.samples, self.ranges = SAMPLES[curves.name], RANGES
        self.noise = float(np.nanstd((own - own.mean(axis=0))[..., -1]))
        process = GaussianProcessRegressor(kernels.RBF([0.4, 1, 1, 1]), alpha=0.02, optimizer=None, normalize_y=True)
        process.fit(coordinates(curves.candidates[:whole]), means)
        self._curve = cache(lambda values: process.predict(coordinates([dict(zip(RANGES, values, strict=True))]))[0])

    def truth(self, settings: SettingValues, epochs: int, seed: int) -> float:
        return self._curve(tuple(settings[name] for name in RANGES))[self._epochs.index(epochs)]


class Bowl(Surface):
    """What suits a sampler: five continuous settings that all matter, one best point, and little noise."""

    def __init__(self) -> None:
        self.samples, self.noise = 400, 0.02
        self.ranges = {name: {"log": [1e-4, 1e-1]} for name in ("lr", "weight_decay", "temperature", "ce_weight")}
        self.ranges["width"] = {"log": [4, 256]}

    def truth(self, settings: SettingValues, epochs: int, seed: int) -> float:
        best = np.random.default_rng(seed).uniform(0.2, 0.8, len(self.ranges))
        return float(0.9 - 0.2 * np.square(coordinates([settings], self.ranges) - best).sum())


def replay(surface: Surface, count: int, sampler: Any, seed: int) -> tuple[float, float]:
    """The mean true score of the picks, and their cost."""
    study, plans = planned(surface.samples, surface.ranges | {"epochs": EPOCHS}, candidates=count)
    ranges = study.methods["net"].ranges
    shared, adaptive = (
        shared_candidates(ranges, count, seed) if sampler else (spread_candidates(ranges, count, seed), 0)
    )
    plans = [replace(plan, shared=shared, adaptive=adaptive, repeat=seed) for plan in plans]
    with mock.patch("optuna.samplers.TPESampler", sampler):
        picks, cost = searched(study, plans, partial(surface.score, seed=seed))
    return float(np.mean([surface.truth(pick, EPOCHS, seed) for pick in picks])), cost / EPOCHS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--replays", type=int, default=10)
    parser.add_argument("--surface", choices=("recorded", "bowl"), default="recorded")
    parser.add_argument("--samplers", nargs="+", choices=SAMPLERS, default=list(SAMPLERS))
    parser.add_argument("--candidates", nargs="+", type=int, default=[16, 32, 64])
    options = parser.parse_args()
    warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
    surfaces = [Bowl()] if options.surface == "bowl" else [Recorded(Curves.read(name)) for name in SAMPLES]
    seeds = range(options.replays // len(surfaces))

    def replays(count: int, sampler: Any) -> pd.DataFrame:
        rows = [replay(surface, count, sampler, seed) for surface in surfaces for seed in seeds]
        return pd.DataFrame(rows, columns=["auroc", "cost"])

    print("| candidates | sampler | gain in AUROC (95% interval) | cost against an even spread |\n|---|---|---|---|")
    for count in options.candidates:
        even = replays(count, None)
        for name in options.samplers:
            own = replays(count, SAMPLERS[name])
            gain, cost = with_interval(own["auroc"] - even["auroc"]), own["cost"].mean() / even["cost"].mean()
            print(f"| {count} | {name} | {gain} | {cost:.2f}x |", flush=True)


if __name__ == "__main__":
    main()
