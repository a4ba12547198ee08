"""The search of one method at one fraction for one outer fold, and the model that its winner gives."""

import math
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from data_prep.errors import InputError
from orchestrator.evaluation.statistics.metrics import score
from orchestrator.hashing import seed_from
from orchestrator.search.candidates import linear_candidates, optuna_helps, shared_candidates, spread_candidates
from orchestrator.search.contest import Ask, Candidate, Contest, Screening, Terms
from orchestrator.search.fits import Fit, FitMaker, averaging_work
from orchestrator.search.folds import FoldPlan, InnerFolds, Split
from orchestrator.search.rungs import Rung, in_full, in_thirds, screened, shared_fold_order
from orchestrator.storage.records import Record
from orchestrator.study.schema import Study, tested_inner_fold
from trainables.contract.request import SettingValues
from trainables.recipes import catalogue

FEWEST_SCREENED = 3
MAX_FITS = 250_000  # as searches ask for them: one that two outer folds share counts twice
FEWEST_AVERAGED = 3  # with two inner folds, each model has seen only half of the patients

Steps = Generator[list[Fit], None, None]


@dataclass(frozen=True)
class SearchPlan:
    """What a search will do, known before any pixel is read. `outer` is None for a model of all patients."""

    method: str
    fraction: float
    repeat: int
    outer: int | None
    shared: list[SettingValues]
    adaptive: int
    rungs: list[Rung]  # none where there are no inner fits
    inner: InnerFolds
    refit: Split  # of the model that is kept
    equal_steps: bool
    averaged: bool  # that model is the average of the winner's inner ones, and trains nothing
    fold_order: list[int]  # places in `inner`, as the rungs take them up
    screens: bool

    def epoch_size(self, split: Split) -> int:
        return len(split.train) + self.equal_steps * len(split.withheld)

    def new_folds(self) -> Iterator[tuple[Rung, list[int]]]:
        """Each rung, with the places of the inner folds on which it needs fits."""
        done: dict[float, int] = {}
        for rung in self.rungs:
            yield rung, self.fold_order[done.get(rung.budget, 0) : rung.folds]
            done[rung.budget] = rung.folds

    @property
    def refits(self) -> bool:
        """Whether the kept model is trained anew. An average, or one inner model, starts from where those ended."""
        return not self.averaged and not any(self.refit.train is split.train for split, _ in self.inner)

    @property
    def refits_at_once(self) -> bool:
        return self.refits and len(self.shared) + self.adaptive == 1

    @property
    def fits(self) -> int:
        return 1 + sum(rung.candidates * len(places) for rung, places in self.new_folds())

    @property
    def work(self) -> float:
        kept = averaging_work(self.refit, len(self.inner)) if self.averaged else self.epoch_size(self.refit)
        return kept + sum(
            rung.candidates * rung.budget * self.epoch_size(self.inner[place][0])
            for rung, places in self.new_folds()
            for place in places
        )

    def contest(self, study: Study, judge: Callable[[Ask], float]) -> Contest:
        terms = Terms(
            study.methods[self.method],
            self.shared,
            self.adaptive,
            self.rungs,
            self.fold_order,
            [len(split.held_out[name]) for split, name in self.inner],
            self.epoch_size(self.inner[0][0] if self.inner else self.refit),
            seed_from(study.seed, self.repeat, self.outer) if self.adaptive else 0,
        )
        return (Screening if self.screens else Contest)(terms, judge)


def plan_search(study: Study, folds: FoldPlan, method: str, fraction: float, outer: int | None) -> SearchPlan:
    seed = seed_from(study.seed, folds.repeat)
    ranges, linear = study.methods[method].ranges, catalogue.is_linear(study.methods[method].recipe)
    if linear:
        shared, adaptive = linear_candidates(ranges, study.search.candidates, seed), 0
    elif study.search.design == "thirds" or optuna_helps(ranges, study.search.candidates):
        shared, adaptive = shared_candidates(ranges, study.search.candidates, seed)
    else:
        shared, adaptive = spread_candidates(ranges, study.search.candidates, seed), 0
    count = len(shared) + adaptive
    refit = folds.outer_split(outer, fraction)
    inner: InnerFolds = []
    member = any(method in members for members in study.ensembles.values())
    # A threshold, a calibration and an ensemble need inner predictions even where there is nothing to choose.
    if count > 1 or member or outer is None or not study.folds.refit:
        inner = folds.inner_folds(outer, fraction)
    elif study.search.validate_fixed:
        with suppress(InputError):  # too few folds or patients: the scores do not need them, and `check` says so
            inner = folds.inner_folds(outer, fraction)
    if outer is not None and not study.folds.refit:
        refit = replace(inner[tested_inner_fold(outer, len(inner))][0], held_out=refit.held_out)
    halving = study.search.halving and not linear
    screens = halving and study.search.design == "screening" and count >= FEWEST_SCREENED
    order = list(range(len(inner)))
    if screens:
        if outer is not None and study.folds.inner == "shared" and not study.folds.split:
            order = shared_fold_order(outer, len(folds.outer_folds))
        sizes = [len(split.held_out[name]) for split, name in map(inner.__getitem__, order)]
        rungs = screened(count, study.methods[method], sizes)
    else:
        rungs = (in_thirds if halving else in_full)(count, len(inner)) if inner else []
    averaged = study.folds.refit == "auto" and not linear and len(inner) >= FEWEST_AVERAGED
    if outer is None:  # the study's estimate is of the kind of model that it tested
        averaged = averaged and plan_search(study, folds, method, study.label_fractions[-1], 0).averaged
    where = method, fraction, folds.repeat, outer
    return SearchPlan(*where, shared, adaptive, rungs, inner, refit, study.equal_steps, averaged, order, screens)


def plan_searches(study: Study, fold_plans: list[FoldPlan]) -> list[SearchPlan]:
    """Every search of a study, the largest fraction first, so that the headline is ready soonest."""
    copies = len(fold_plans) * len(study.label_fractions) * len(fold_plans[0].outer_folds)
    methods = study.fitted_methods
    one_of_each = [plan_search(study, fold_plans[0], method, study.label_fractions[-1], 0) for method in methods]
    if (fits := copies * sum(plan.fits for plan in one_of_each)) > MAX_FITS:
        raise InputError(
            f"This study plans up to {fits:,} fits, and the limit is {MAX_FITS:,}. "
            "Use fewer candidates, repeats, folds, fractions or methods."
        )
    return [
        plan_search(study, folds, method, fraction, outer)
        for folds in fold_plans
        for fraction in reversed(study.label_fractions)
        for method in methods
        for outer in folds.outer_folds
    ]


class Search:
    """`steps` yields batches of fits, and goes on once all of a batch are in `records`."""

    def __init__(self, plan: SearchPlan, maker: FitMaker, records: Mapping[str, Record]) -> None:
        self.plan, self._maker, self._records = plan, maker, records
        self._contest = plan.contest(maker.study, self._score)
        self.candidates = self._contest.candidates
        self.asked: list[Ask] = []  # as soon as its fit is asked for
        self.winner: Candidate | None = None
        self.refit: Fit | None = None
        self.diverged = False  # it ended without a model

    @property
    def best_score(self) -> float | None:
        return self._contest.best_score

    def steps(self) -> Steps:
        plan = self.plan
        if plan.rungs:
            # With nothing to choose, a refit need not wait for the inner fits.
            ahead = [self._kept_fit(plan.shared[0])] if plan.refits_at_once else []
            for asks in self._contest.rounds():
                self.asked += asks
                yield [*map(self.inner_fit, asks), *ahead]
            self.winner = self._contest.winner
            if self.winner is None:
                self.diverged = True
                return
        settings = self.winner.settings if self.winner else plan.shared[0]
        self.refit = self._kept_fit(settings)
        if plan.averaged and self.winner:
            self.refit = self.refit.as_average_of(self.inner_fits(self.winner))
        yield [self.refit]
        self.diverged = self._records[self.refit.key].diverged

    def inner_predictions(self, candidate: Candidate, budget: float = 1.0) -> list[tuple[str, np.ndarray, np.ndarray]]:
        """Each inner fold's name, rows and probabilities; nothing if any of the fits diverged."""
        fits = self.inner_fits(candidate, budget)
        if any(self._records[fit.key].diverged for fit in fits):
            return []
        return [
            (name, split.held_out[name], fit.group(self._records[fit.key].probabilities, name))
            for fit, (split, name) in zip(fits, self.plan.inner, strict=True)
        ]

    def inner_fits(self, candidate: Candidate, budget: float = 1.0) -> list[Fit]:
        return [self.inner_fit(Ask(candidate, budget, place)) for place in range(len(self.plan.inner))]

    def inner_fit(self, ask: Ask) -> Fit:
        plan, (candidate, budget, place) = self.plan, ask
        # A refitted final model's full-budget inner fits are outer refits, and are found again as such.
        keep = plan.outer is None and budget == 1 and not plan.averaged
        tested = budget == 1 and (plan.averaged or not (keep or self._maker.study.folds.refit))
        return self._maker.fit(
            plan.method,
            candidate.settings,
            budget,
            plan.fraction,
            plan.inner[place][0],
            keep=keep,
            trained_again=tested,
            watched=plan.outer is not None,  # a final model's inner folds are the study's test folds
        )

    def _kept_fit(self, settings: SettingValues) -> Fit:
        return self._maker.fit(self.plan.method, settings, 1.0, self.plan.fraction, self.plan.refit, keep=True)

    def _score(self, ask: Ask) -> float:
        maker, fit, (split, name) = self._maker, self.inner_fit(ask), self.plan.inner[ask.fold]
        if (record := self._records[fit.key]).diverged:
            return math.nan
        labels, probabilities = maker.labels[split.held_out[name]], fit.group(record.probabilities, name)
        return float(score(maker.study.search.metric, labels, probabilities, maker.positive))
