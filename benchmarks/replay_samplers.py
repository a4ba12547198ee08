"""Whether Optuna's samplers gain on an even spread of candidates, in the product's search at several budgets.

    python -m benchmarks.replay_samplers [--replays N] [--samplers TPE GP QMC]

A sampler may propose any settings, and few were recorded. So scores here are synthetic: a smooth surface through the
recorded means, plus noise as large as the recorded. The sampler proposes the last quarter of the candidates.
"""

import argparse
import warnings
from dataclasses import replace
from functools import cache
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


class Surface:
    def __init__(self, curves: Curves) -> None:
        self._epochs, means = curves.epochs, np.nanmean(curves.scores, axis=(1, 2))
        own = curves.scores - means[:, None, None]
        self._noise = float(np.nanstd((own - own.mean(axis=0))[..., -1]))
        process = GaussianProcessRegressor(kernels.RBF([0.4, 1, 1, 1]), alpha=0.02, optimizer=None, normalize_y=True)
        process.fit(coordinates(curves.candidates), means)
        self._curve = cache(lambda values: process.predict(coordinates([dict(zip(RANGES, values, strict=True))]))[0])
        self.seed = 0

    def truth(self, settings: SettingValues, epochs: int = EPOCHS) -> float:
        return self._curve(tuple(settings[name] for name in RANGES))[self._epochs.index(epochs)]

    def score(self, settings: SettingValues, epochs: int, scored: int, other: int) -> float:
        """Half of the noise lasts from a fit's early score to its last."""
        fit = self.seed, settings, scored, other
        draws = [np.random.default_rng(seed_from(*fit, when)).normal() for when in (0, epochs)]
        return self.truth(settings, epochs) + self._noise * sum(draws) / 2**0.5


def replay(name: str, surface: Surface, count: int, sampler: Any, seed: int) -> tuple[float, float]:
    """The mean true score of the picks, and their cost."""
    study, plans = planned(name, EPOCHS, candidates=count)
    ranges, surface.seed = study.methods["net"].ranges, seed
    shared, adaptive = (
        shared_candidates(ranges, count, seed) if sampler else (spread_candidates(ranges, count, seed), 0)
    )
    plans = [replace(plan, shared=shared, adaptive=adaptive, repeat=seed) for plan in plans]
    with mock.patch("optuna.samplers.TPESampler", sampler):
        picks, cost = searched(study, plans, surface.score)
    return float(np.mean([surface.truth(pick) for pick in picks])), cost / EPOCHS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--replays", type=int, default=10, help="for each data set")
    parser.add_argument("--samplers", nargs="+", choices=SAMPLERS, default=list(SAMPLERS))
    parser.add_argument("--candidates", nargs="+", type=int, default=[8, 16, 32, 64])
    options = parser.parse_args()
    warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
    surfaces = {name: Surface(Curves.read(name)) for name in SAMPLES}

    def replays(count: int, sampler: Any) -> pd.DataFrame:
        rows = [replay(*data, count, sampler, seed) for data in surfaces.items() for seed in range(options.replays)]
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
