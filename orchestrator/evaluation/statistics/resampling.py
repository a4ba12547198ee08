"""Means over outer folds, with intervals and permutation tests whose unit is the patient."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import stdtrit

from orchestrator.evaluation.cases import Arm, Cases
from orchestrator.evaluation.statistics.metrics import COMPARED, RANKING, Values, brier, choice_metrics, ranking_metrics

Ranking = Literal["every class", "overall", "none"]  # which AUROCs and AUPRCs to compute: they take most of the time
BLOCK = 2**24  # weights held as floats at once


@dataclass(frozen=True, eq=False)
class Estimate:
    folds: np.ndarray  # each fold's value, NaN where undefined or unfinished
    mean: float = np.nan
    sd: float = np.nan
    ci_low: float = np.nan
    ci_high: float = np.nan
    draws: np.ndarray | None = None  # the mean in each bootstrap draw; arms estimated together share the draws

    def columns(self) -> dict[str, float]:
        return {"mean": self.mean, "sd": self.sd, "ci_low": self.ci_low, "ci_high": self.ci_high}


Estimates = dict[str, Estimate]


def measure(cases: Cases, arm: Arm, rows: np.ndarray, weights: np.ndarray, ranking: Ranking) -> Values:
    labels, probabilities = cases.labels[rows], arm.probabilities[rows]
    values: Values = {}
    if ranking != "none":
        values = ranking_metrics(labels, probabilities, weights, cases.positive, every_class=ranking == "every class")
    values |= choice_metrics(labels, arm.chosen[rows], weights, len(cases.classes), cases.positive)
    return values | {"brier": brier(labels, probabilities, weights, cases.positive)}


def fold_values(cases: Cases, arm: Arm, ranking: Ranking) -> Values:
    """Each metric's value in each fold."""
    measured = [measure(cases, arm, rows, np.ones(len(rows)), ranking) for rows in cases.folds.values()]
    finished = [np.isfinite(arm.probabilities[rows]).all() for rows in cases.folds.values()]
    return {name: np.where(finished, [fold[name] for fold in measured], np.nan) for name in measured[0]}


def defined_mean(values: np.ndarray) -> float:
    defined = values[~np.isnan(values)]
    return float(defined.mean()) if len(defined) else np.nan


class Bootstrap:
    """Patients drawn with replacement within each outer fold.

    A patient's count holds for all of their rows in every repeat, so neither more images nor more repeats of the same
    patients pass for more patients.
    """

    def __init__(self, cases: Cases, resamples: int, seed: int) -> None:
        self.cases = cases
        first_rows = np.unique(cases.patients, return_index=True)[1]
        strata = cases.rows["outer"].to_numpy()[first_rows]
        self.freedom = len(strata) - len(np.unique(strata))
        self.counts = np.empty((len(strata), resamples), np.uint8)
        generator = np.random.default_rng(seed)
        for stratum in np.unique(strata):
            members = np.flatnonzero(strata == stratum)
            for start in range(0, resamples, 500):
                width = min(500, resamples - start)
                cells = generator.integers(len(members), size=(len(members), width)) * width + np.arange(width)
                drawn = np.bincount(cells.ravel(), minlength=cells.size)
                self.counts[members, start : start + width] = drawn.reshape(cells.shape)

    def estimate(self, arms: Sequence[Arm], ranking: Ranking = "overall") -> list[Estimates]:
        """An unfinished arm gets its finished folds' values and no mean."""
        observed = [fold_values(self.cases, arm, ranking) for arm in arms]
        means = {i: _FoldMean(len(observed[i]), self.counts.shape[1]) for i, arm in enumerate(arms) if arm.complete}
        for rows, draws, weights in _blocks(self.cases, self.counts):
            for i, mean in means.items():
                mean.add(draws, list(measure(self.cases, arms[i], rows, weights, ranking).values()))
        estimates = [{name: Estimate(folds) for name, folds in values.items()} for values in observed]
        for i, mean in means.items():
            for (name, folds), drawn in zip(observed[i].items(), mean.result(), strict=True):
                estimates[i][name] = self._summarise(name, folds, drawn)
        return estimates

    def difference(self, first: Estimate, second: Estimate) -> dict[str, float]:
        """First minus second, with the paired 95% interval; none where no draw differs from another."""
        mean = defined_mean(first.folds - second.folds)
        error = (
            np.nan if first.draws is None or second.draws is None else self._standard_error(first.draws - second.draws)
        )
        reach = self._quantile * error if error > 1e-6 else np.nan
        return {"difference": mean, "ci_low": mean - reach, "ci_high": mean + reach}

    def _summarise(self, metric: str, folds: np.ndarray, draws: np.ndarray) -> Estimate:
        defined = folds[~np.isnan(folds)]
        if not len(defined):
            return Estimate(folds)
        top = 2 if metric == "brier" and self.cases.positive is None else 1
        share, error = min(max(defined.mean() / top, 0.0), 1.0), self._standard_error(draws) / top
        # Wilson's interval, at the sample size that the bootstrap's error implies. Percentiles would double the upward
        # bias that average precision has in small folds, and would give a perfect score an interval of no width.
        size = self._patients_behind(metric) if error < 1e-6 else share * (1 - share) / error**2
        spread = self._quantile**2 / max(size, 1e-9)
        reach = np.sqrt(spread * share * (1 - share) + spread**2 / 4)
        low, high = top * (share + spread / 2 + np.array([-reach, reach])) / (1 + spread)
        sd = defined.std(ddof=1) if len(defined) > 1 else np.nan
        return Estimate(folds, defined.mean(), sd, np.clip(low, 0, top * share), np.clip(high, top * share, top), draws)

    @property
    def _quantile(self) -> float:
        return float(stdtrit(self.freedom, 0.975))

    def _standard_error(self, draws: np.ndarray) -> float:
        defined = draws[~np.isnan(draws)]
        if len(defined) < 2 or not self.freedom:
            return np.nan
        # Drawing m of m patients understates a fold's variance by (m - 1) / m.
        return float(defined.std(dtype=float) * np.sqrt(len(self.counts) / self.freedom))

    def _patients_behind(self, metric: str) -> int:
        """The sample size to assume when no draw differs from another, as with a perfect score."""
        name, _, number = metric.partition("/")
        labels = self.cases.labels
        of_class = labels == (int(number) if number else self.cases.positive)
        rows = {"recall": of_class, "sensitivity": of_class, "specificity": ~of_class, "accuracy": labels >= 0}
        candidates = [rows[name]] if name in rows else [labels == c for c in np.unique(labels)]
        return min(len(np.unique(self.cases.patients[members])) for members in candidates)


def permutation_tests(
    cases: Cases, pairs: Sequence[tuple[Arm, Arm]], resamples: int, seed: int, metrics: Sequence[str] = COMPARED
) -> list[dict[str, float]]:
    """Two-sided p for each pair and metric, from swapping whole patients between the two arms."""
    if not pairs:
        return []
    kept = np.random.default_rng(seed).integers(2, size=(cases.patient_count, resamples + 1), dtype=np.uint8)
    kept[:, 0] = 1  # the observed assignment, which makes p = (b + 1) / (B + 1)
    means = [_FoldMean(len(metrics), resamples + 1) for _ in pairs]
    for rows, draws, weights in _blocks(cases, kept):
        # Both arms' rows, stacked: a draw gives each side one of a sample's two rows.
        sides = np.vstack([weights, 1 - weights, weights])
        labels = np.tile(cases.labels[rows], 2)
        for pair, mean in zip(pairs, means, strict=True):
            chosen = np.concatenate([arm.chosen[rows] for arm in pair])
            ranks = np.vstack([_midranks(arm.probabilities[rows]) for arm in pair])
            first, second = (
                choice_metrics(labels, chosen, side, len(cases.classes), cases.positive)
                | (ranking_metrics(labels, ranks, side, cases.positive) if set(RANKING) & set(metrics) else {})
                for side in (sides[: 2 * len(rows)], sides[len(rows) :])
            )
            mean.add(draws, [first[name] - second[name] for name in metrics])
    tests = []
    for mean in means:
        sizes = np.abs(mean.result())
        p = np.where(np.isnan(sizes[:, 0]), np.nan, (sizes >= sizes[:, :1] - 1e-6).mean(1))  # ties despite rounding
        tests.append(dict(zip(metrics, p.tolist(), strict=True)))
    return tests


def _midranks(scores: np.ndarray) -> np.ndarray:
    ranks = []
    for column in scores.T:
        ordered = np.sort(column)
        ranks.append(np.searchsorted(ordered, column, "left") + np.searchsorted(ordered, column, "right"))
    return np.stack(ranks, axis=1)


def _blocks(cases: Cases, by_patient: np.ndarray) -> Iterator[tuple[np.ndarray, slice, np.ndarray]]:
    """Each fold's rows with their patients' weights, in as many draws at a time as `BLOCK` allows."""
    for rows in cases.folds.values():
        width = max(1, BLOCK // len(rows))
        for start in range(0, by_patient.shape[1], width):
            draws = slice(start, start + width)
            yield rows, draws, by_patient[cases.patients[rows], draws].astype(np.float32)


class _FoldMean:
    """For each metric and draw, the running mean over the folds where it is defined."""

    def __init__(self, metrics: int, draws: int) -> None:
        self.total = np.zeros((metrics, draws), np.float32)
        self.count = np.zeros((metrics, draws), np.float32)

    def add(self, draws: slice, values: list[np.ndarray]) -> None:
        stacked = np.stack(values)
        undefined = np.isnan(stacked)
        stacked[undefined] = 0
        self.total[:, draws] += stacked
        self.count[:, draws] += ~undefined

    def result(self) -> np.ndarray:
        with np.errstate(invalid="ignore"):
            return self.total / self.count
