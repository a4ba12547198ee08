"""Headline scores, with intervals from a bootstrap whose unit is the patient."""

import copy
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Literal

import numpy as np
from scipy.special import stdtr, stdtrit

from orchestrator.evaluation.cases import Arm, Cases
from orchestrator.evaluation.statistics.across_folds import AlignedFolds
from orchestrator.evaluation.statistics.limits import NO_ERROR, score_limits
from orchestrator.evaluation.statistics.metrics import (
    Values,
    areas,
    brier,
    choice_metrics,
    ranked_classes,
    ranking_metrics,
    with_overall,
)

Ranking = Literal["every class", "overall", "none"]  # which AUROCs and AUPRCs to compute: they take most of the time
Measure = Callable[[np.ndarray, np.ndarray], Values]  # of one repeat's rows, and their weights of (rows, draws)
BLOCK = 2**24  # weights held as floats at once


@dataclass(frozen=True, eq=False)
class Estimate:
    folds: np.ndarray  # each fold's own value, NaN where undefined or unfinished
    value: float = np.nan  # the headline figure, which the interval surrounds
    ci_low: float = np.nan
    ci_high: float = np.nan
    draws: np.ndarray | None = None  # the headline in each bootstrap draw; all arms share the draws
    repeats: np.ndarray = field(default_factory=lambda: np.empty(0))  # the headline in each repeat

    @property
    def mean(self) -> float:
        """The papers' plain mean over the folds."""
        return np.nan if self.draws is None else defined_mean(self.folds)

    @property
    def sd(self) -> float:
        return np.nan if self.draws is None else defined_sd(self.folds)

    def minus(self, other: "Estimate") -> "Estimate":
        """With no interval: `significance.compare` and `Bootstrap.difference` give that."""
        draws = None if self.draws is None or other.draws is None else self.draws - other.draws
        return Estimate(self.folds - other.folds, self.value - other.value, draws=draws)

    def columns(self) -> dict[str, float]:
        limits = {"ci_low": self.ci_low, "ci_high": self.ci_high}
        return {"estimate": self.value, "mean": self.mean, "sd": self.sd, **limits}


Estimates = dict[str, Estimate]


def defined_mean(values: np.ndarray) -> float:
    defined = values[~np.isnan(values)]
    return float(defined.mean()) if len(defined) else np.nan


def defined_sd(values: np.ndarray) -> float:
    defined = values[~np.isnan(values)]
    return float(defined.std(ddof=1)) if len(defined) > 1 else np.nan


def fold_values(cases: Cases, arm: Arm, ranking: Ranking) -> Values:
    """Each metric's value in each fold."""

    def of(rows: np.ndarray) -> Values:
        weights, values = np.ones(len(rows)), Values()
        if ranking != "none":
            every = ranking == "every class"
            values = ranking_metrics(cases.labels[rows], arm.log_odds[rows], weights, cases.positive, every_class=every)
        return values | _counted(cases, arm, rows, weights)

    measured = [of(rows) for rows in cases.folds.values()]
    finished = [np.isfinite(arm.probabilities[rows]).all() for rows in cases.folds.values()]
    return {name: np.where(finished, [fold[name] for fold in measured], np.nan) for name in measured[0]}


def _counted(cases: Cases, arm: Arm, rows: np.ndarray, weights: np.ndarray) -> Values:
    """The metrics that compare no sample with another, so that folds can simply be added up."""
    labels = cases.labels[rows]
    values = choice_metrics(labels, arm.chosen[rows], weights, len(cases.classes), cases.positive)
    return values | {"brier": brier(labels, arm.probabilities[rows], weights, cases.positive)}


def _headline(cases: Cases, arm: Arm, ranking: Ranking) -> Measure:
    ranked = [] if ranking == "none" else ranked_classes(len(cases.classes), cases.positive, ranking == "every class")
    areas_of: dict[int, list[Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]]] = {}  # by a repeat's first row
    for (repeat, _), rows in cases.pooled.folds.items():
        areas_of[rows[0]] = [
            aligned.areas
            if (aligned := AlignedFolds.of(cases, arm, repeat, c))
            else partial(areas, cases.labels[rows] == c, arm.log_odds[rows, c])
            for c in ranked
        ]

    def measure(rows: np.ndarray, weights: np.ndarray) -> Values:
        by_class = {c: both(weights) for c, both in zip(ranked, areas_of[rows[0]], strict=True)}
        return (with_overall(by_class, cases.positive) if by_class else {}) | _counted(cases, arm, rows, weights)

    return measure


class Bootstrap:
    """Patients drawn with replacement within each outer fold. Patients that near copies join are drawn together.

    A patient's count holds for all of their rows in every repeat, so neither more images nor more repeats of the same
    patients pass for more patients.
    """

    def __init__(self, cases: Cases, resamples: int, seed: int) -> None:
        self.cases, self._names, self._of_row = cases, cases.unit_names, cases.units
        strata = cases.rows["outer"].to_numpy()[np.unique(cases.units, return_index=True)[1]]
        self.freedom = len(strata) - len(np.unique(strata))
        # Drawing m of m patients understates a fold's variance by (m - 1) / m.
        self._correction = np.sqrt(len(strata) / self.freedom) if self.freedom else np.nan
        self.counts = np.empty((len(strata), resamples), np.uint8)
        generator = np.random.default_rng(seed)
        for stratum in np.unique(strata):
            members = np.flatnonzero(strata == stratum)
            for start in range(0, resamples, 500):
                width = min(500, resamples - start)
                cells = generator.integers(len(members), size=(len(members), width)) * width + np.arange(width)
                drawn = np.bincount(cells.ravel(), minlength=cells.size)
                self.counts[members, start : start + width] = drawn.reshape(cells.shape)

    def on(self, cases: Cases) -> "Bootstrap":
        """The same draws, for other rows of some or all of these patients."""
        other = copy.copy(self)
        other.cases, other._of_row = cases, self._names.get_indexer(cases.unit_names)[cases.units]
        other.freedom = min(self.freedom, cases.unit_count - 1)
        assert other._of_row.min() >= 0, "these patients were not drawn"
        return other

    def estimate(self, arms: Sequence[Arm], ranking: Ranking = "overall") -> list[Estimates]:
        """An unfinished arm gets its finished folds' values and nothing else."""
        measures = {i: _headline(self.cases, arm, ranking) for i, arm in enumerate(arms) if arm.complete}
        drawn = dict(zip(measures, self._draw(list(measures.values()), self.counts), strict=True))
        estimates = []
        for i, arm in enumerate(arms):
            folds = fold_values(self.cases, arm, ranking)
            unfinished = {name: Estimate(values) for name, values in folds.items()}
            found = self._summarise(measures[i], drawn[i], folds, share=True) if i in drawn else unfinished
            estimates.append(found | _class_means(found, len(self.cases.classes)))
        return estimates

    def statistic(self, measure: Measure, *, share: bool = False, most_draws: int | None = None) -> Estimates:
        """Any statistic of one repeat's rows, as the mean over the repeats. A `share` lies between 0 and 1."""
        return self._summarise(measure, self._draw([measure], self.counts[:, :most_draws])[0], {}, share)

    def difference(self, first: Estimate, second: Estimate) -> dict[str, float]:
        """First minus second, for these fitted models. There is no interval where no draw differs from another."""
        difference, error = first.value - second.value, np.nan
        if first.draws is not None and second.draws is not None:
            error = self.standard_error(first.draws - second.draws)
        return t_test(difference, error, self.freedom)

    @property
    def quantile(self) -> float:
        return float(stdtrit(self.freedom, 0.975))

    def standard_error(self, draws: np.ndarray) -> float:
        defined = draws[~np.isnan(draws)]
        return float(defined.std(dtype=float) * self._correction) if len(defined) > 1 and self.freedom else np.nan

    def _draw(self, measures: Sequence[Measure], counts: np.ndarray) -> list[Values]:
        means = [RunningMean(counts.shape[1]) for _ in measures]
        for rows, draws, weights in blocks(self.cases.pooled.folds.values(), counts, self._of_row) if means else ():
            for measure, mean in zip(measures, means, strict=True):
                mean.add(draws, measure(rows, weights))
        return [mean.result() for mean in means]

    def _summarise(self, measure: Measure, drawn: Values, folds: Values, share: bool) -> Estimates:
        observed = [measure(rows, np.ones((len(rows), 1))) for rows in self.cases.pooled.folds.values()]
        estimates = {}
        for name, draws in drawn.items():
            repeats = np.concatenate([values[name] for values in observed])
            value, error, own_folds = defined_mean(repeats), self.standard_error(draws), folds.get(name, repeats)
            if np.isnan(value):
                estimates[name] = Estimate(own_folds)
                continue
            reach = self.quantile * error
            around = value - reach, value + reach
            low, high = score_limits(self.cases, name, value, error, self.freedom) if share else around
            value = min(max(value, low), high)  # rounding can leave a score a hair beyond 0 or 1
            estimates[name] = Estimate(own_folds, value, low, high, draws, repeats)
        return estimates


def _class_means(estimates: Estimates, classes: int) -> Estimates:
    """The draws miss how unsure a class that is seldom hit makes a mean over classes. Its own interval does not."""
    recalls, f1s = ([estimates[f"{part}/{c}"] for c in range(classes)] for part in ("recall", "f1"))
    balanced, f1 = estimates["balanced_accuracy"], estimates["f1_macro"]
    # Squared and added, with the correlation that shared patients bring (MOVER: Zou and Donner, Stat Med 27:1693).
    reach = _reach(recalls)
    below, above = np.sqrt(np.maximum((reach @ _correlation(recalls) * reach).sum(1), 0))
    low, high = np.clip([balanced.value - below, balanced.value + above], 0, 1)
    balanced = replace(balanced, ci_low=low, ci_high=high)
    # The classes' F1 scores share their mistakes, so the mean's own interval stands, if no class alone passes it.
    below, above = _reach(f1s).max(1)
    f1 = replace(f1, ci_low=np.minimum(f1.ci_low, f1.value - below), ci_high=np.maximum(f1.ci_high, f1.value + above))
    return {"balanced_accuracy": balanced, "f1_macro": f1}


def _reach(parts: list[Estimate]) -> np.ndarray:
    """How far each part's interval can move the parts' mean: a row for down, and one for up."""
    return np.transpose([[one.value - one.ci_low, one.ci_high - one.value] for one in parts]) / len(parts)


def _correlation(parts: list[Estimate]) -> np.ndarray:
    """Of their draws; 0 where one does not vary."""
    luck = [None if one.draws is None else np.nan_to_num(one.draws.astype(float) - one.value) for one in parts]
    varying = [i for i, draws in enumerate(luck) if draws is not None and draws.std() > NO_ERROR]
    correlation = np.eye(len(parts))
    if len(varying) > 1:
        correlation[np.ix_(varying, varying)] = np.corrcoef(np.array([luck[i] for i in varying]))
    return correlation


def t_test(difference: float, error: float, freedom: float) -> dict[str, float]:
    """The 95% interval leaves out 0 just when p is below 0.05. No error gives no certainty: scores can be coarse."""
    if not error > NO_ERROR:
        same = error <= NO_ERROR and abs(difference) < 1e-12
        return {"difference": difference, "ci_low": np.nan, "ci_high": np.nan, "p": 1.0 if same else np.nan}
    reach, p = stdtrit(freedom, 0.975) * error, 2 * stdtr(freedom, -abs(difference) / error)
    return {"difference": difference, "ci_low": difference - reach, "ci_high": difference + reach, "p": p}


def blocks(
    parts: Iterable[np.ndarray], by_unit: np.ndarray, unit_of_row: np.ndarray
) -> Iterator[tuple[np.ndarray, slice, np.ndarray]]:
    """Each part's rows with their units' weights, in as many draws at a time as `BLOCK` allows."""
    for rows in parts:
        width = max(1, BLOCK // len(rows))
        for start in range(0, by_unit.shape[1], width):
            draws = slice(start, start + width)
            yield rows, draws, by_unit[unit_of_row[rows], draws].astype(np.float32)


class RunningMean:
    """For each name and draw, the mean over the folds or repeats in which it is defined."""

    def __init__(self, draws: int) -> None:
        self._draws = draws
        self._sums: dict[str, np.ndarray] = {}  # the total and the count

    def add(self, draws: slice, values: Values) -> None:
        for name, each in values.items():
            if name not in self._sums:
                self._sums[name] = np.zeros((2, self._draws), np.float32)
            defined = ~np.isnan(each)
            self._sums[name][0, draws] += np.where(defined, each, 0)
            self._sums[name][1, draws] += defined

    def result(self) -> Values:
        with np.errstate(invalid="ignore"):
            return {name: total / count for name, (total, count) in self._sums.items()}
