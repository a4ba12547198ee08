import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit

from orchestrator.evaluation.cases import Cases
from orchestrator.evaluation.statistics.resampling import Bootstrap


def estimates(odds, folds):
    """Of 400 samples, the first 25 positive."""
    numbers = np.arange(400)
    rows = pd.DataFrame({"repeat": 0, "outer": numbers % folds, "sample": numbers, "patient": numbers})
    cases = Cases(rows.assign(label=np.where(numbers < 25, "ill", "well")), ["ill", "well"], 0)
    return Bootstrap(cases, 500, 0).estimate([cases.arm("m", 1.0, expit(odds[:, None] * [1, -1]))])[0]


@pytest.mark.parametrize("folds", [1, 5])
def test_one_pair_out_of_order_is_no_surer_than_a_perfect_order(folds):
    odds = np.where(np.arange(400) < 25, 5.0, -5.0)
    perfect = estimates(odds, folds)
    odds[[0, 25]] = -1, 1
    nearly = estimates(odds, folds)
    assert (perfect["auroc"].value, perfect["auroc"].ci_low) == (1, pytest.approx(0.866, abs=0.003))
    for metric in ("auroc", "auprc", "accuracy", "f1_weighted", "balanced_accuracy", "f1_macro", "sensitivity"):
        assert nearly[metric].ci_low <= perfect[metric].ci_low, metric
        assert nearly[metric].value <= nearly[metric].ci_high <= 1 and nearly[metric].value < 1


def test_a_class_that_is_never_found_leaves_doubt_in_the_mean_over_classes():
    found = estimates(np.where(np.arange(400) < 399, -1.0, 1), 5)
    assert found["balanced_accuracy"].ci_high == pytest.approx((1 + found["sensitivity"].ci_high) / 2, abs=0.002)


def test_balanced_accuracy_has_newcombes_interval_where_the_classes_share_no_patient():
    numbers = np.arange(400)
    found = estimates(np.where((numbers < 3) | (numbers >= 390), 1.0, -1), 1)["balanced_accuracy"]
    # Youden's index is a difference of two shares, and balanced accuracy is half way from it to 1.
    hits, alarms = (stats.binomtest(*counts).proportion_ci(method="wilson") for counts in ((3, 25), (10, 375)))
    below = np.hypot(3 / 25 - hits.low, alarms.high - 10 / 375) / 2
    above = np.hypot(hits.high - 3 / 25, 10 / 375 - alarms.low) / 2
    assert (found.value - found.ci_low, found.ci_high - found.value) == pytest.approx((below, above), rel=0.1)
