"""Recorded learning curves, and the product's own search run against them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from orchestrator.search.contest import Ask
from orchestrator.search.folds import FoldPlan
from orchestrator.search.halving import SearchPlan, plan_search
from orchestrator.study.reading import build_study
from orchestrator.study.schema import Study
from trainables.contract.request import SettingValues

FOLDER = Path(__file__).with_name("curves")
SAMPLES = {"vessels": 399, "nodules": 345}
FOLDS = 5
NETWORK = {"recipe": "contrastive", "loss": "ce", "depth": 10, "width": 8}
RANGES: dict[str, Any] = {"lr": {"log": [1e-4, 3e-2]}, "symmetries": {"choice": ["none", "all"]}}
RANGES |= {"batch_size": {"choice": [16, 32, 64]}, "augment": {"choice": [False, True]}}

Score = Callable[[SettingValues, int, int, int], float]  # of settings, after epochs, on a fold, without another too


@dataclass(frozen=True)
class Curves:
    name: str
    candidates: list[SettingValues]
    epochs: list[int]
    scores: np.ndarray  # (candidate, fold scored, other fold held out, place in `epochs`); NaN where those are one

    @classmethod
    def read(cls, name: str) -> Self:
        table = pd.read_csv(FOLDER / f"{name}.csv")
        epochs = [column for column in table if column.isdecimal()]
        scores = np.full((table["candidate"].nunique(), FOLDS, FOLDS, len(epochs)), np.nan)
        scores[table["candidate"], table["scored"], table["also_held_out"]] = table[epochs]
        candidates = table.drop_duplicates("candidate")[list(RANGES)].to_dict("records")
        return cls(name, list(candidates), list(map(int, epochs)), scores)

    def drawn(self, count: int, generator: np.random.Generator) -> tuple[Self, np.ndarray]:
        """Some candidates in a new order, on folds with new numbers; and what each fold's number was."""
        chosen, folds = generator.permutation(len(self.candidates))[:count], generator.permutation(FOLDS)
        candidates = [self.candidates[number] for number in chosen]
        return replace(self, candidates=candidates, scores=self.scores[np.ix_(chosen, folds, folds)]), folds

    def score(self, settings: SettingValues, epochs: int, scored: int, other: int) -> float:
        return self.scores[self.candidates.index(settings), scored, other, self.epochs.index(epochs)]

    def tested(self, epochs: int) -> np.ndarray:
        """(candidate, fold): the mean AUROC on that fold of the four models that never saw it."""
        return np.nanmean(self.scores[..., self.epochs.index(epochs)], axis=2)


class Outcome(NamedTuple):
    picks: list[SettingValues]  # by outer fold
    cost: float  # epochs of inner fits, over all outer folds


def planned(count: int, method: Mapping[str, Any], **search: Any) -> tuple[Study, list[SearchPlan]]:
    """For a cohort of `count` samples."""
    methods = {"net": {**NETWORK, **method}}
    study = build_study({"data": {"manifest": "unread.csv"}, "methods": methods, "search": search})
    ids = np.arange(count)
    samples = pd.DataFrame({"sample": ids, "patient": ids, "label": ids % 3 == 0}).astype(str)
    folds = FoldPlan(samples, study, 0)
    return study, [plan_search(study, folds, "net", 1.0, outer) for outer in range(FOLDS)]


def searched(study: Study, plans: list[SearchPlan], score: Score) -> Outcome:
    """A fit that two outer folds ask for is paid once, and a longer fit goes on from a shorter one, as in a run."""
    trained: dict[tuple[str, frozenset[int]], int] = {}
    picks = []
    for outer, plan in enumerate(plans):

        def judge(ask: Ask, outer: int = outer, plan: SearchPlan = plan) -> float:
            epochs = max(1, round(ask.budget * study.methods["net"].settings["epochs"]))
            inner = int(plan.inner[ask.fold][1])
            fit = repr(ask.candidate.settings), frozenset((outer, inner))
            trained[fit] = max(epochs, trained.get(fit, 0))
            return score(ask.candidate.settings, epochs, inner, outer)

        contest = plan.contest(study, judge)
        list(contest.rounds())
        assert contest.winner
        picks.append(contest.winner.settings)
    return Outcome(picks, sum(trained.values()))


def nestfold(curves: Curves, epochs: int, **search: Any) -> Outcome:
    """With the recorded candidates in place of a hypercube's and of Optuna's."""
    study, plans = planned(
        SAMPLES[curves.name], RANGES | {"epochs": epochs}, candidates=len(curves.candidates), **search
    )
    return searched(study, [replace(plan, shared=curves.candidates, adaptive=0) for plan in plans], curves.score)


def coordinates(candidates: list[SettingValues], ranges: Mapping[str, Any] = RANGES) -> np.ndarray:
    """From 0 to 1 along each range."""

    def place(value: Any, written: dict[str, list[Any]]) -> float:
        if "log" in written:
            return float(np.interp(np.log(value), np.log(written["log"]), [0, 1]))
        return written["choice"].index(value) / (len(written["choice"]) - 1)

    return np.array([[place(one[name], written) for name, written in ranges.items()] for one in candidates])
