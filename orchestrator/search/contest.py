"""How a winner is chosen from scores. It knows nothing of fits, so that recorded curves can drive it too."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import NamedTuple

import numpy as np

from orchestrator.search.candidates import GENERATION_SIZE, Proposer
from orchestrator.search.late_winners import Values, challengers, total_epochs
from orchestrator.search.pooling import Estimates, Seen, estimate
from orchestrator.search.rungs import MOST_POOLED, Rung, screening_budget
from orchestrator.study.methods import Method
from trainables.contract.request import SettingValues
from trainables.recipes import catalogue

CLEARLY_BEHIND = 1.0  # standard errors


@dataclass(eq=False)
class Candidate:
    number: int
    source: str
    settings: SettingValues
    by_fold: dict[float, dict[int, float]] = field(default_factory=dict)  # by budget, then place; NaN if it diverged

    @property
    def scores(self) -> dict[float, float]:
        """By budget, the mean over the folds that scored it."""
        return {
            budget: float(np.mean([folds[place] for place in sorted(folds)])) for budget, folds in self.by_fold.items()
        }

    @property
    def diverged(self) -> bool:
        return any(math.isnan(score) for folds in self.by_fold.values() for score in folds.values())


class Ask(NamedTuple):
    candidate: Candidate
    budget: float
    fold: int  # its place among the search's inner folds


Rounds = Iterator[list[Ask]]


@dataclass(frozen=True)
class Terms:
    """All that a contest is told."""

    method: Method
    shared: list[SettingValues]
    adaptive: int
    rungs: list[Rung]
    fold_order: list[int]
    fold_sizes: list[int]  # by place
    epoch_size: int
    seed: int  # of Optuna's proposals


class Contest:
    """The best mean scores go on from rung to rung. `rounds` yields asks, which `judge` must then be able to score."""

    def __init__(self, terms: Terms, judge: Callable[[Ask], float]) -> None:
        self.terms, self._judge = terms, judge
        self.candidates: list[Candidate] = []
        self.winner: Candidate | None = None
        self.best_score: float | None = None  # of the latest rung
        self._distinct: dict[str, Candidate] = {}

    def rounds(self) -> Rounds:
        yield from self._first_rung()
        yield from self._choose()

    def _first_rung(self) -> Rounds:
        terms = self.terms
        generation = self._enter(terms.shared, "shared")
        yield from self._score(generation, terms.rungs[0])
        if not terms.adaptive:
            return
        proposer = Proposer(terms.method.ranges, terms.seed)
        proposer.take(terms.shared)
        for asked in range(0, terms.adaptive, GENERATION_SIZE):
            proposer.tell([one.scores[self._budget(one, terms.rungs[0])] for one in generation])
            generation = self._enter(proposer.ask(min(GENERATION_SIZE, terms.adaptive - asked)), "tpe")
            yield from self._score(generation, terms.rungs[0])

    def _choose(self) -> Rounds:
        for rung in self.terms.rungs[1:]:
            # Where all that were promoted diverge, the next best get their turn.
            while promoted := self._standing()[: rung.candidates]:
                yield from self._score(promoted, rung)
                if not all(one.diverged for one in promoted):
                    break
        self.winner = next(iter(self._standing()), None)

    def _sound(self) -> list[Candidate]:
        return [one for one in self._distinct.values() if not one.diverged]

    def _standing(self) -> list[Candidate]:
        """The farthest promoted first, then by score, then by number."""
        return sorted(self._sound(), key=lambda one: max(one.scores.items()), reverse=True)

    def _budget(self, candidate: Candidate, rung: Rung) -> float:
        return rung.budget

    def _enter(self, proposed: list[SettingValues], source: str) -> list[Candidate]:
        entered = [Candidate(number, source, one) for number, one in enumerate(proposed, len(self.candidates))]
        self.candidates += entered
        for one in entered:
            self._distinct.setdefault(repr(sorted(one.settings.items())), one)
        return entered

    def _score(self, candidates: Sequence[Candidate], rung: Rung) -> Rounds:
        folds = self.terms.fold_order[: rung.folds]
        wanted = [Ask(one, self._budget(one, rung), fold) for one in candidates for fold in folds]
        if asks := [ask for ask in wanted if ask.fold not in ask.candidate.by_fold.get(ask.budget, ())]:
            yield asks
        for ask in asks:
            ask.candidate.by_fold.setdefault(ask.budget, {})[ask.fold] = self._judge(ask)
        scores = [one.scores[self._budget(one, rung)] for one in candidates if not one.diverged]
        self.best_score = max(scores, default=self.best_score)


class Screening(Contest):
    """Follows `rungs.screened`, and judges by pooled scores. Slow learners get a place in the final."""

    def __init__(self, terms: Terms, judge: Callable[[Ask], float]) -> None:
        super().__init__(terms, judge)
        self._longest = max(total_epochs(self._values(one)) for one in terms.shared)
        self._finalists: set[Candidate] = set()

    def _choose(self) -> Rounds:
        first, *further, final, last = self.terms.rungs
        pool = sorted(self._sound(), key=lambda one: -fmean(one.by_fold[self._budget(one, first)].values()))
        pool = sorted(pool[:MOST_POOLED], key=lambda one: one.number) + pool[MOST_POOLED:]
        for rung in further:
            if len(close := self._close(pool)[: rung.candidates]) > 1:
                yield from self._score(close, rung)
        while pool := [one for one in pool if not one.diverged]:
            finalists = self._chosen_finalists(pool, final.candidates)
            self._finalists.update(finalists)
            yield from self._score(finalists, final if len(finalists) > 1 else last)
            for leader in self._ranked(pool)[0]:
                if leader in self._finalists:
                    yield from self._score([leader], last)
                    if not leader.diverged:
                        self.winner = leader
                        return

    def _chosen_finalists(self, pool: list[Candidate], count: int) -> list[Candidate]:
        ranked, _ = self._ranked(pool)
        values = [self._values(one.settings) for one in ranked]
        slow = [ranked[place] for place in challengers(self.terms.method, values)]
        # The best that was short enough to finish as it was screened costs nothing more.
        finished = [one for one in ranked if 1 in one.by_fold][:1]
        chosen = list(dict.fromkeys([ranked[0], *slow, *self._close(pool)]))[:count]
        return list(dict.fromkeys(chosen + finished))

    def _close(self, pool: list[Candidate]) -> list[Candidate]:
        """The leader, and those that are not clearly behind it."""
        ranked, leads = self._ranked(pool)
        return [one for one, lead in zip(ranked, leads, strict=True) if lead < CLEARLY_BEHIND]

    def _ranked(self, pool: list[Candidate]) -> tuple[list[Candidate], list[float]]:
        """The best first, each with the leader's lead over it. A tie goes to the earlier."""
        if not (sound := [one for one in pool if not one.diverged][:MOST_POOLED]):
            return [], []
        estimates = self._estimates(sound)
        leader, *others = np.argsort(-estimates.means, kind="stable").tolist()
        return [sound[place] for place in (leader, *others)], [0, *(estimates.lead(leader, one) for one in others)]

    def _estimates(self, sound: list[Candidate]) -> Estimates:
        terms = self.terms
        budgets = [(place, False, self._budget(one, terms.rungs[0])) for place, one in enumerate(sound)]
        budgets += [(place, True, 1.0) for place, one in enumerate(sound) if one in self._finalists]
        seen = [
            Seen(place, fold, late, terms.fold_sizes[fold], score)
            for place, late, budget in budgets
            for fold, score in sound[place].by_fold[budget].items()
        ]
        return estimate(terms.method.ranges, [one.settings for one in sound], seen)

    def _budget(self, candidate: Candidate, rung: Rung) -> float:
        if rung.budget == 1:
            return 1.0
        return screening_budget(self._values(candidate.settings), self._longest, self.terms.epoch_size)

    def _values(self, searched: SettingValues) -> Values:
        values = {**self.terms.method.settings, **searched}
        if "epochs" in catalogue.unused_settings(self.terms.method.recipe, values):
            values["epochs"] = int(not total_epochs(values | {"epochs": 0}))  # a solved head alone counts as one
        return values
