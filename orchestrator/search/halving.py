"""The search of one method at one fraction for one outer fold, and the model that its winner gives."""

import math
from collections.abc import Generator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np

from data_prep.errors import InputError
from orchestrator.evaluation.statistics.metrics import score
from orchestrator.hashing import seed_from
from orchestrator.search.candidates import GENERATION_SIZE, Proposer, linear_candidates, shared_candidates
from orchestrator.search.fits import Fit, FitMaker, averaging_work
from orchestrator.search.folds import FoldPlan, InnerFolds, Split
from orchestrator.storage.records import Record
from orchestrator.study.schema import Study, tested_inner_fold
from trainables.contract.request import SettingValues
from trainables.recipes import catalogue

HALVING_RATE = 3
MAX_RUNGS = 3
MAX_FITS = 200_000
FEWEST_AVERAGED = 3  # with two inner folds, each model has seen only half of the patients

Steps = Generator[list[Fit], None, None]


@dataclass(frozen=True)
class Rung:
    budget: float
    candidates: int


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
    averaged: bool = False  # that model is the average of the winner's inner ones, and trains nothing

    def epoch_size(self, split: Split) -> int:
        return len(split.train) + self.equal_steps * len(split.withheld)

    @property
    def fits(self) -> int:
        return 1 + len(self.inner) * sum(rung.candidates for rung in self.rungs)

    @property
    def work(self) -> float:
        inner_samples = sum(self.epoch_size(split) for split, _ in self.inner)
        kept = averaging_work(self.refit, len(self.inner)) if self.averaged else self.epoch_size(self.refit)
        return kept + inner_samples * sum(rung.candidates * rung.budget for rung in self.rungs)


def plan_search(study: Study, folds: FoldPlan, method: str, fraction: float, outer: int | None) -> SearchPlan:
    seed = seed_from(study.seed, folds.repeat)
    ranges, linear = study.methods[method].ranges, catalogue.is_linear(study.methods[method].recipe)
    if linear:
        shared, adaptive = linear_candidates(ranges, study.search.candidates, seed), 0
    else:
        shared, adaptive = shared_candidates(ranges, study.search.candidates, seed)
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
    rungs = []
    if inner:
        halving = study.search.halving and not linear
        cuts = sum(count >= HALVING_RATE**cut for cut in range(1, MAX_RUNGS)) if halving else 0
        rungs = [
            Rung(HALVING_RATE ** float(cut - cuts), math.ceil(count / HALVING_RATE**cut)) for cut in range(cuts + 1)
        ]
    averaged = study.folds.refit == "auto" and not linear and len(inner) >= FEWEST_AVERAGED
    if outer is None:  # the study's estimate is of the kind of model that it tested
        averaged = averaged and plan_search(study, folds, method, study.label_fractions[-1], 0).averaged
    return SearchPlan(
        method, fraction, folds.repeat, outer, shared, adaptive, rungs, inner, refit, study.equal_steps, averaged
    )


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


@dataclass
class Candidate:
    number: int
    source: str
    settings: SettingValues
    scores: dict[float, float] = field(default_factory=dict)  # by budget; NaN where a fit diverged


class Search:
    """`steps` yields batches of fits, and goes on once all of a batch are in `records`."""

    def __init__(self, plan: SearchPlan, maker: FitMaker, records: Mapping[str, Record]) -> None:
        self.plan, self._maker, self._records = plan, maker, records
        self.candidates: list[Candidate] = []
        self.asked: list[tuple[Candidate, float]] = []  # with the budget, as soon as its inner fits are asked for
        self.winner: Candidate | None = None
        self.refit: Fit | None = None
        self.diverged = False  # it ended without a model
        self.best_score: float | None = None  # at the largest budget scored so far

    def steps(self) -> Steps:
        plan = self.plan
        if plan.rungs:
            yield from self._first_rung()
            yield from self._halve()
            if self.winner is None:
                self.diverged = True
                return
        settings = self.winner.settings if self.winner else plan.shared[0]
        self.refit = self._maker.fit(plan.method, settings, 1.0, plan.fraction, plan.refit, keep=True)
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

    def _first_rung(self) -> Steps:
        plan = self.plan
        generation = self._enter(plan.shared, "shared")
        yield from self._score(generation, plan.rungs[0].budget)
        if not plan.adaptive:
            return
        study = self._maker.study
        proposer = Proposer(study.methods[plan.method].ranges, seed_from(study.seed, plan.repeat, plan.outer))
        proposer.take(plan.shared)
        for asked in range(0, plan.adaptive, GENERATION_SIZE):
            proposer.tell([candidate.scores[plan.rungs[0].budget] for candidate in generation])
            generation = self._enter(proposer.ask(min(GENERATION_SIZE, plan.adaptive - asked)), "tpe")
            yield from self._score(generation, plan.rungs[0].budget)

    def _halve(self) -> Steps:
        for rung in self.plan.rungs[1:]:
            # Where all that were promoted diverge, the next best get their turn.
            while standing := self._standing():
                yield from self._score(standing[: rung.candidates], rung.budget)
                if any(not math.isnan(one.scores[rung.budget]) for one in standing[: rung.candidates]):
                    break
        self.winner = next(iter(self._standing()), None)

    def _standing(self) -> list[Candidate]:
        """Distinct candidates that never diverged: the farthest promoted first, then by score, then by number."""
        settings = [candidate.settings for candidate in self.candidates]
        sound = [
            one
            for one in self.candidates
            if not any(map(math.isnan, one.scores.values())) and settings.index(one.settings) == one.number
        ]
        return sorted(sound, key=lambda one: max(one.scores.items()), reverse=True)

    def _enter(self, proposed: list[SettingValues], source: str) -> list[Candidate]:
        entered = [Candidate(number, source, one) for number, one in enumerate(proposed, len(self.candidates))]
        self.candidates += entered
        return entered

    def _score(self, candidates: list[Candidate], budget: float) -> Steps:
        self.asked += [(candidate, budget) for candidate in candidates]
        yield [fit for candidate in candidates for fit in self.inner_fits(candidate, budget)]
        maker = self._maker
        for candidate in candidates:
            scores = [
                score(maker.study.search.metric, maker.labels[rows], probabilities, maker.positive)
                for _, rows, probabilities in self.inner_predictions(candidate, budget)
            ]
            candidate.scores[budget] = float(np.mean(scores)) if scores else math.nan
        scored = [one.scores[budget] for one in self.candidates if not math.isnan(one.scores.get(budget, math.nan))]
        self.best_score = max(scored, default=self.best_score)

    def inner_fits(self, candidate: Candidate, budget: float = 1.0) -> list[Fit]:
        plan = self.plan
        # A refitted final model's full-budget inner fits are outer refits, and are found again as such.
        keep = plan.outer is None and budget == 1 and not plan.averaged
        tested = budget == 1 and (plan.averaged or not (keep or self._maker.study.folds.refit))
        return [
            self._maker.fit(
                plan.method,
                candidate.settings,
                budget,
                plan.fraction,
                split,
                keep=keep,
                trained_again=tested,
                watched=plan.outer is not None,  # a final model's inner folds are the study's test folds
            )
            for split, _ in plan.inner
        ]
