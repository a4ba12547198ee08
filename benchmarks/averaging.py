"""What testing the average of the inner models costs against a refit, with the inner models' threshold and calibration.

    python -m benchmarks.averaging simulated
    python -m benchmarks.averaging vessels DATA     (or nodules; DATA is as for benchmarks.replay_record)

Real networks train through the product's own schedule, in this process, and a draw is one of a study's `repeats`: its
intervals cover new folds and seeds on this cohort. A simulated draw is a new cohort, tested on 2,000 new cases.
"""

import argparse
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit, logit
from scipy.stats import ttest_rel
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import brier_score_loss, roc_auc_score

from benchmarks.replay_record import NETWORK, data_section
from orchestrator.evaluation.statistics.decision import apply_decision, fit_decision
from orchestrator.observer import Observer
from orchestrator.search.fits import FitMaker
from orchestrator.search.halving import Search
from orchestrator.search.schedule import Schedule
from orchestrator.search.study_plan import StudyPlan
from orchestrator.storage.records import FitStore
from orchestrator.study.reading import load_study, write_study
from trainables.devices import hardware
from trainables.training.fit import run_fit

TARGET_SENSITIVITY = 0.9
TRAINING = {"lr": 5e-3, "batch_size": 32, "schedule": "one-cycle", "symmetries": "all"}
REFIT, AVERAGE = "refit", "average of log-odds (the default)"

Draw = list[pd.DataFrame]  # the tested cases of each outer fold, under each design


def designs(truth: np.ndarray, inner: tuple[np.ndarray, np.ndarray], refit: np.ndarray, models: np.ndarray) -> Draw:
    """From the positive class's probabilities: `inner` with their labels, and `models` a row for each inner model."""
    both = np.column_stack([1 - inner[1], inner[1]])
    decision = fit_decision(inner[0].astype(int), both, 1, TARGET_SENSITIVITY)
    average = expit(logit(models.clip(1e-15, 1 - 1e-15)).mean(axis=0))
    tested = {REFIT: refit, AVERAGE: average, "average of probabilities": models.mean(axis=0), "one model": models[0]}
    frames = []
    for design, raw in tested.items():
        calibrated, chosen = apply_decision(decision, np.column_stack([1 - raw, raw]), 1)
        scored = {"truth": truth, "calibrated": calibrated[:, 1], "chosen": chosen, "auroc": roc_auc_score(truth, raw)}
        frames.append(pd.DataFrame({"design": design, **scored}))
    return frames


def measures(cases: pd.DataFrame) -> pd.Series:
    truth, odds = cases["truth"], logit(cases[["calibrated"]].to_numpy().clip(1e-9, 1 - 1e-9))
    return pd.Series(
        {
            "AUROC": cases["auroc"].mean(),
            "Brier": brier_score_loss(truth, cases["calibrated"]),
            "calibration slope": LogisticRegression(C=np.inf).fit(odds, truth).coef_.item(),
            "sensitivity": cases["chosen"][truth].mean(),
            "specificity": 1 - cases["chosen"][~truth].mean(),
        }
    )


def simulated_draws(draws: int, penalty: float) -> Iterator[Draw]:
    """320 patients, and a logistic head on random features, which differ between fits as a network's do."""

    def predictor(x: np.ndarray, y: np.ndarray) -> np.ndarray:
        features = np.tanh(everyone @ rng.normal(size=(12, 40)) / 3 + rng.normal(size=40))
        return LogisticRegression(C=1 / penalty, solver="newton-cholesky").fit(features[x], y).predict_proba(features)

    for draw in range(draws):
        rng = np.random.default_rng(draw)
        everyone, rows = rng.normal(size=(2320, 12)), np.arange(320)
        risk = everyone[:, :4].sum(axis=1) + everyone[:, 4] * everyone[:, 5] - 1
        truth = rng.random(len(risk)) < expit(risk)
        models = np.array([predictor(rows[rows % 4 != k], truth[rows[rows % 4 != k]])[:, 1] for k in range(4)])
        refit = predictor(rows, truth[rows])[320:, 1]
        yield designs(truth[320:], (truth[rows], models[rows % 4, rows]), refit, models[:, 320:])


def network_draws(options: argparse.Namespace, folder: Path) -> Iterator[Draw]:
    data, store = data_section(options.name, options.data, folder), FitStore(folder)
    methods = {"net": NETWORK | TRAINING | {"epochs": options.epochs}}
    schedules = []
    for refit in ("auto", True):  # the second finds the inner fits done
        folds = {"refit": refit, "repeats": options.draws}
        write_study({"data": data, "folds": folds, "methods": methods}, folder / "study.yaml")
        plan = StudyPlan.of(load_study(folder / "study.yaml"))
        cohort = plan.prepare(folder / "prepared", Observer(), workers=1)
        schedule = Schedule(plan.searches, FitMaker(plan.study, cohort, "float32"), store, print)
        while schedule.peek():
            fit = schedule.take()
            store.keep(fit.key, run_fit(fit.request, cohort.pixels, store), 1.0)
            schedule.collect(fit)
        schedules.append(schedule)
    for repeat in range(options.draws):
        pairs = zip(*([one for one in s.searches if one.plan.repeat == repeat] for s in schedules), strict=True)
        yield [frame for averaged, refitted in pairs for frame in fold_designs(averaged, refitted, schedules[0], store)]


def fold_designs(averaged: Search, refitted: Search, schedule: Schedule, store: FitStore) -> Draw:
    def positive(key: str) -> np.ndarray:
        record = store.record(key)
        assert record
        return record.probabilities[:, schedule.maker.positive]

    assert averaged.winner and averaged.refit and refitted.refit
    [(name, rows)], truth = averaged.plan.refit.held_out.items(), schedule.maker.labels == schedule.maker.positive
    _, validated, predicted = map(list, zip(*averaged.inner_predictions(averaged.winner), strict=True))
    inner = truth[np.concatenate(validated)], np.concatenate(predicted)[:, schedule.maker.positive]
    # A shared inner model has predicted the test fold too, for the search of another outer fold.
    models = np.array([fit.group(positive(fit.key), name) for fit in averaged.inner_fits(averaged.winner)])
    np.testing.assert_allclose(expit(logit(models).mean(axis=0)), positive(averaged.refit.key), atol=1e-4)
    return designs(truth[rows], inner, positive(refitted.refit.key), models)


def show(title: str, draws: list[Draw]) -> None:
    by_draw = [pd.concat(draw).groupby("design", sort=False).apply(measures, include_groups=False) for draw in draws]
    scores = dict(list(pd.concat(by_draw).groupby("design", sort=False)))
    print(f"\n{title}, {len(draws)} draws; the threshold aims at a sensitivity of {TARGET_SENSITIVITY}\n")
    print("| tested model |", " | ".join(scores[REFIT]), "|\n" + "|---" * 6 + "|")
    for design, own in scores.items():
        print(f"| {design} |", " | ".join(f"{mean:.3f}" for mean in own.mean()), "|")
    limits = zip(*ttest_rel(scores[AVERAGE], scores[REFIT]).confidence_interval(), strict=True)
    print("| default minus refit, 95% t interval |", " | ".join(f"{a:+.3f} to {b:+.3f}" for a, b in limits), "|")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("name", choices=("simulated", "vessels", "nodules"))
    parser.add_argument("data", type=Path, nargs="?")
    parser.add_argument("--draws", type=int, help="default: 100 simulated, or 4")
    parser.add_argument("--epochs", type=int, default=10)
    options = parser.parse_args()
    if options.name == "simulated":
        for kind, penalty in (("well regularised", 3.0), ("overconfident", 0.01)):
            show(f"Simulated, {kind}", list(simulated_draws(options.draws or 100, penalty)))
        return
    if options.data is None:
        parser.error(f"{options.name} needs DATA")
    options.draws = options.draws or 4
    hardware.set_up(1)
    with tempfile.TemporaryDirectory() as folder:
        show(f"{options.name.capitalize()}, {options.epochs} epochs", list(network_draws(options, Path(folder))))


if __name__ == "__main__":
    main()
