"""What other patients and training again would together change: the test behind a verdict, and a model's range."""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from orchestrator.evaluation.statistics.limits import NO_ERROR, score_limits
from orchestrator.evaluation.statistics.resampling import Bootstrap, Estimate, t_test

ALPHA = 0.05
POWER = 0.8
# Repeats train on the same patients again, so however many there are, they cannot average out which patients those
# were. The variance for training is therefore never less than this share of that for the test patients.
LEAST_FOR_TRAINING = 0.6  # chosen by simulation, on other seeds than those of docs/statistics.md


@dataclass(frozen=True)
class Uncertainty:
    error: float
    freedom: float

    @classmethod
    def of_sum(cls, *parts: "Uncertainty") -> "Uncertainty":
        """With Satterthwaite's degrees of freedom."""
        variance = sum(part.error**2 for part in parts)
        if not variance > 0:
            return cls(variance, max(part.freedom for part in parts))
        return cls(variance**0.5, variance**2 / sum(part.error**4 / part.freedom for part in parts))

    @classmethod
    def of_verdict(cls, patients: "Uncertainty", fits: "Uncertainty") -> "Uncertainty":
        least = patients.error * LEAST_FOR_TRAINING**0.5
        return cls.of_sum(patients, cls(float(np.maximum(fits.error, least)), fits.freedom))

    @property
    def reach(self) -> float:
        """Half the width of a 95% interval."""
        return float(stdtrit(self.freedom, 1 - ALPHA / 2) * self.error)

    @property
    def detectable(self) -> float:
        """The true difference that a test with this error finds with `POWER`."""
        return self.reach + float(stdtrit(self.freedom, POWER) * self.error) if self.error > NO_ERROR else np.nan


def between(values: np.ndarray, shares: np.ndarray) -> Uncertainty:
    """The error of a weighted mean of fits or of readers, from their spread. With equal shares, SD over root n."""
    if len(values) < 2:
        return Uncertainty(np.nan, np.nan)
    shares = shares / shares.sum()
    squares, cubes = (shares**2).sum(), (shares**3).sum()
    variance = shares @ (values - shares @ values) ** 2 / (1 - squares)
    return Uncertainty(float(np.sqrt(variance * squares)), (1 - squares) ** 2 / (squares - 2 * cubes + squares**2))


def uncertainty(bootstrap: Bootstrap, draws: np.ndarray, folds: np.ndarray) -> Uncertainty:
    """Of a quantity with these bootstrap draws and this value in each fold. NaN where only one fit was tested."""
    patients = Uncertainty(bootstrap.standard_error(draws), bootstrap.freedom)
    return Uncertainty.of_verdict(patients, between(*bootstrap.cases.separate_fits(folds)))


def compare(bootstrap: Bootstrap, first: Estimate, second: Estimate) -> dict[str, float]:
    """First minus second. With one fit of each, the interval is for those two models, and there is no p."""
    lead = first.minus(second)
    if lead.draws is None or not bootstrap.cases.retrained:
        return bootstrap.difference(first, second) | {"p": np.nan, "detectable": np.nan}
    total = uncertainty(bootstrap, lead.draws, lead.folds)
    return t_test(lead.value, total.error, total.freedom) | {"detectable": total.detectable}


def one_model_range(bootstrap: Bootstrap, metric: str, estimate: Estimate) -> tuple[float, float]:
    """Where the true score of one more model, trained in the same way, should lie. It takes several fits to tell."""
    cases = bootstrap.cases
    defined = ~np.isnan(estimate.folds)
    if estimate.draws is None or defined.sum() < 2:
        return np.nan, np.nan
    patients = Uncertainty(bootstrap.standard_error(estimate.draws), bootstrap.freedom)
    shares = cases.fold_shares[defined] / cases.fold_shares[defined].sum()
    mean_of_fits = between(estimate.folds[defined], shares)
    # The folds' whole spread counts, although their test patients cause some of it. Taking that out misses bad seeds.
    one_fit = Uncertainty(mean_of_fits.error / np.sqrt(shares @ shares), mean_of_fits.freedom)
    total = Uncertainty.of_sum(patients, one_fit)
    low, high = score_limits(cases, metric, estimate.value, total.error, total.freedom)
    return min(low, estimate.ci_low), max(high, estimate.ci_high)


def of_other_readers(bootstrap: Bootstrap, pooled: Estimate, each: list[Estimate], answers: np.ndarray) -> Uncertainty:
    """Of a group's score, where both its readers and their cases are samples (as Hillis, Stat Med 26:596).

    The readers' spread shows all but the luck of the cases that they share. That is the bootstrap's variance, less
    the part of it in which readers differ.
    """
    defined = [(one.value, one.draws, n) for one, n in zip(each, answers, strict=True) if one.draws is not None]
    if pooled.draws is None or len(defined) < 2:
        return Uncertainty(np.nan, np.nan)
    values, draws, counts = map(np.array, zip(*defined, strict=True))
    shares, luck = counts / counts.sum(), draws - values[:, None]
    own = shares @ np.nanmean((luck - shares @ luck) ** 2, axis=1) * (shares @ shares) / (1 - shares @ shares)
    shared = np.sqrt(np.maximum(bootstrap.standard_error(pooled.draws) ** 2 - own, 0))
    readers = between(values, shares)
    total = Uncertainty.of_sum(readers, Uncertainty(shared, bootstrap.freedom))
    # Two or three readers often agree by luck, and Satterthwaite's rule would then forget how few they are.
    return Uncertainty(total.error, min(total.freedom, readers.freedom * len(values)))


def holm(p: np.ndarray) -> np.ndarray:
    """A missing p still counts in the family, so an unfinished study is adjusted no less than the finished one."""
    order = np.argsort(p)
    adjusted = np.empty(len(p))
    adjusted[order] = np.minimum(np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1)), 1)
    return adjusted
