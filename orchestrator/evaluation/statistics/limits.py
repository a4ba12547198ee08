"""The 95% limits of a score that lies between 0 and 1."""

import numpy as np
from scipy.special import stdtrit

from orchestrator.evaluation.cases import Cases
from orchestrator.evaluation.statistics.metrics import RANKING

NO_ERROR = 1e-6  # draws are float32, so a smaller standard error is rounding
# The next two were chosen by simulation, on other seeds than those of docs/statistics.md.
# Each fold's test patients train the other folds' models, which adds to an area's variance unseen by any bootstrap.
OVERLAP = 1.1
MOST_PER_POSITIVE = 3  # the effective sample size behind a low AUPRC's upper limit


def score_limits(cases: Cases, metric: str, value: float, error: float, freedom: float) -> tuple[float, float]:
    """Wilson's interval, at the sample size that the standard error implies.

    Percentiles of the draws would double the upward bias of average precision, and give a perfect score no width.
    """
    if metric == "brier":  # lower is better, and with more than two classes it reaches 2
        top = 2 if cases.positive is None else 1
        low, high = score_limits(cases, "accuracy", 1 - value / top, error / top, freedom)
        return top * (1 - high), top * (1 - low)
    name, share, patients = metric.partition("/")[0], min(max(value, 0.0), 1.0), _patients_behind(cases, metric)
    # A few small mistakes give a tiny error, but say no more about the patients not seen than a perfect score does.
    perfect = _wilson(1.0, patients, stdtrit(freedom, 0.975))[0]
    size = patients if error < NO_ERROR else share * (1 - share) / error**2
    if name in RANKING and error >= NO_ERROR:
        size /= OVERLAP if len(cases.folds) > cases.repeats else 1
        low, high = _area_limits(name, share, size, patients, min(freedom, max(patients - 1, 1)), perfect)
    else:
        low, high = _wilson(share, size, stdtrit(freedom, 0.975))
    return float(np.minimum(low, perfect)), high


def _area_limits(
    name: str, area: float, size: float, patients: int, freedom: float, perfect: float
) -> tuple[float, float]:
    low, high = _wilson(area, size, stdtrit(freedom, 0.975))
    if name == "auprc" and area < 0.5:
        # It rests on the few positives at the very top, and where luck put none there, its error is too small too.
        high = _wilson(area, min(size, MOST_PER_POSITIVE * patients), stdtrit(freedom, 0.975))[1]
    # No data could reject a true score above `perfect` as too low, so its test has all 5% on the other side. For an
    # AUPRC that falls short of 1 by less than most of one positive, that proves too bold.
    if high > perfect and (name == "auroc" or high < 1 - 2 / 3 / patients):
        high = max(perfect, _wilson(area, size, stdtrit(freedom, 0.95))[1])
    return low, high


def _wilson(share: float, size: float, quantile: float) -> tuple[float, float]:
    spread = quantile**2 / max(size, 1e-9)
    middle, reach = share + spread / 2, (spread * share * (1 - share) + spread**2 / 4) ** 0.5
    low, high = (middle - reach) / (1 + spread), (middle + reach) / (1 + spread)
    return float(min(max(low, 0), share)), float(min(max(high, share), 1))


def _patients_behind(cases: Cases, metric: str) -> int:
    """How many patients a perfect score would rest on."""
    name, _, number = metric.partition("/")
    sizes, rests = cases.class_sizes
    if name in ("accuracy", "f1_weighted"):
        return cases.unit_count
    c = int(number) if number else cases.positive
    if c is None or name in ("balanced_accuracy", "f1_macro"):  # a mean over the classes, of which the rarest is one
        return min(int(sizes[sizes > 0].min()) * len(sizes), cases.unit_count)
    return int({"specificity": rests[c], "npv": rests[c], "auroc": min(sizes[c], rests[c])}.get(name, sizes[c]))
