"""How well searches pick, replayed on recorded learning curves. It trains nothing, and starts no Ray.

    python -m benchmarks.replay [--replays N] [--candidates N]

docs/search.md explains the table. benchmarks/replay_record.py records the curves.
"""

import argparse
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any

import numpy as np
import optuna
import pandas as pd
from ray.tune.schedulers import ASHAScheduler
from scipy.stats import ttest_1samp

from benchmarks.replay_curves import FOLDS, RANGES, SAMPLES, Curves, Outcome, coordinates, nestfold
from trainables.contract.request import SettingValues

LENGTHS = (9, 18)
REDUCTION, STARTUP_TRIALS = 3, 4  # as in the race
OURS = "nestfold"


class Trials:
    """One outer fold of a search as users write it: a trial trains on all inner folds, and reports their mean."""

    def __init__(self, curves: Curves, epochs: int, outer: int, allowance: float) -> None:
        self.curves, self.epochs, self.outer, self._allowance = curves, epochs, outer, allowance
        self.first = epochs // REDUCTION**2
        self.reached: dict[int, tuple[int, float]] = {}

    @property
    def cost(self) -> int:
        return (FOLDS - 1) * sum(epoch for epoch, _ in self.reached.values())

    @property
    def untried(self) -> list[int]:
        """None once the allowance is spent. A trial that has begun may overrun it."""
        left = [number for number in range(len(self.curves.candidates)) if number not in self.reached]
        return left if self.cost < self._allowance else []

    def reports(self, number: int) -> Iterator[tuple[int, float]]:
        for epoch in (self.first, self.first * REDUCTION, self.epochs):
            scores = self.curves.scores[number, :, self.outer, self.curves.epochs.index(epoch)]
            self.reached[number] = epoch, float(np.nanmean(scores))
            yield self.reached[number]

    @property
    def pick(self) -> SettingValues:
        return self.curves.candidates[max(self.reached, key=self.reached.__getitem__)]


def asha(trials: Trials, seed: int) -> None:
    scheduler: Any = ASHAScheduler("epoch", "auroc", "max", trials.epochs, trials.first, REDUCTION)
    while untried := trials.untried:
        trial = SimpleNamespace(trial_id=str(untried[0]))
        scheduler.on_trial_add(None, trial)
        for epoch, auroc in trials.reports(untried[0]):
            if scheduler.on_trial_result(None, trial, {"epoch": epoch, "auroc": auroc}) == scheduler.STOP:
                break


def tpe_hyperband(trials: Trials, seed: int) -> None:
    """Each proposal is answered by the nearest recorded candidate that has not been tried."""
    study = optuna.create_study(
        study_name=str(seed),
        direction="maximize",
        sampler=optuna.samplers.TPESampler(seed=seed, n_startup_trials=STARTUP_TRIALS),
        pruner=optuna.pruners.HyperbandPruner(trials.first, trials.epochs, REDUCTION),
    )
    recorded = coordinates(trials.curves.candidates)
    while untried := trials.untried:
        trial = study.ask()
        proposed = {
            name: trial.suggest_float(name, *written["log"], log=True)
            if "log" in written
            else trial.suggest_categorical(name, written["choice"])
            for name, written in RANGES.items()
        }
        nearest = untried[np.linalg.norm(recorded[untried] - coordinates([proposed]), axis=1).argmin()]
        for epoch, auroc in trials.reports(nearest):
            trial.report(auroc, epoch)
            if epoch == trials.epochs:
                study.tell(trial, auroc)
            elif trial.should_prune():
                study.tell(trial, state=optuna.trial.TrialState.PRUNED)
                break


def rival(search: Callable[[Trials, int], None], curves: Curves, epochs: int, allowance: float, seed: int) -> Outcome:
    folds = [Trials(curves, epochs, outer, allowance / FOLDS) for outer in range(FOLDS)]
    for trials in folds:
        search(trials, seed * FOLDS + trials.outer)
    return Outcome([trials.pick for trials in folds], sum(trials.cost for trials in folds))


def outcomes(curves: Curves, epochs: int, seed: int) -> dict[str, Outcome]:
    ours = nestfold(curves, epochs)
    return {
        OURS: ours,
        "TPE with Hyperband, twice the cost": rival(tpe_hyperband, curves, epochs, 2 * ours.cost, seed),
        "ASHA, twice the cost": rival(asha, curves, epochs, 2 * ours.cost, seed),
        "ASHA, every candidate": rival(asha, curves, epochs, np.inf, seed),
        "`design: thirds`": nestfold(curves, epochs, design="thirds"),
        "`halving: false`": nestfold(curves, epochs, halving=False),
    }


def replayed(count: int, seeds: range, compete: Callable[..., dict[str, Outcome]] = outcomes) -> pd.DataFrame:
    """A row for each search of each outer fold. The best candidate is that with the best mean over all test folds."""
    rows = []
    for name in SAMPLES:
        recorded = Curves.read(name)
        for epochs, seed in ((epochs, seed) for epochs in LENGTHS for seed in seeds):
            curves, folds = recorded.drawn(count, np.random.default_rng([epochs, seed]))
            tested = curves.tested(epochs)
            regrets = tested[tested.mean(axis=1).argmax()] - tested
            for side, (picks, cost) in compete(curves, epochs, seed).items():
                for outer, pick in enumerate(picks):
                    rows.append(
                        (side, name, folds[outer], regrets[curves.candidates.index(pick), outer], cost / epochs)
                    )
            rows += [
                ("a random pick", name, fold, regret, 0)
                for fold, regret in zip(folds, regrets.mean(axis=0), strict=True)
            ]
    return pd.DataFrame(rows, columns=["side", "data", "fold", "regret", "cost"])


def with_interval(values: pd.Series) -> str:
    low, high = ttest_1samp(values, 0).confidence_interval()
    return f"{values.mean():+.4f} ({low:+.4f} to {high:+.4f})"


def print_table(rows: pd.DataFrame) -> None:
    """Replays of one fold share its patients, so intervals are over the test folds and not over replays."""
    folds = rows.pivot_table("regret", ["data", "fold"], "side", sort=False)
    print(f"| search | cost | {' | '.join(SAMPLES)} | both | beyond {OURS} (95% interval) |\n{'|---' * 6}|")
    for side, own in folds.items():
        regrets = " | ".join(f"{mean:.4f}" for mean in [*(own[name].mean() for name in SAMPLES), own.mean()])
        beyond = "" if side == OURS else with_interval(own - folds[OURS])
        print(f"| {side} | {rows['cost'][rows['side'] == side].mean():.0f} | {regrets} | {beyond} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--replays", type=int, default=10, help="for each data set and length")
    parser.add_argument("--candidates", type=int, default=9, help="drawn from those recorded")
    options = parser.parse_args()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    print(f"Regret in AUROC among {options.candidates} candidates. Cost is in full inner fits, for five outer folds.\n")
    print_table(replayed(options.candidates, range(options.replays)))


if __name__ == "__main__":
    main()
