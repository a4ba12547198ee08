import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit, logit
from scipy.stats import binomtest, sem
from sklearn.metrics import confusion_matrix
from statsmodels.stats.proportion import confint_proportions_2indep

from orchestrator.evaluation.statistics.intervals import Interval, difference
from orchestrator.evaluation.statistics.utility import net_benefit, predictive_values
from tests.orchestrator.evaluation.clinical_simulations import draw


def wilson(count, total):
    return Interval(count / total, *binomtest(count, total).proportion_ci(method="wilson"))


@pytest.mark.parametrize("counts", [(56, 70, 48, 80), (10, 10, 0, 20), (9, 10, 3, 10)])
def test_a_difference_of_proportions_has_newcombes_interval(counts):
    found = difference(wilson(*counts[:2]), wilson(*counts[2:]))
    assert found[1:] == pytest.approx(confint_proportions_2indep(*counts, method="newcomb"))


def test_predictive_values_agree_with_mercaldos_formulas():
    """Their logit intervals, which hold in large samples."""
    hit, rejection, prevalence = 240 / 418, 288 / 375, 0.03
    found = predictive_values(wilson(240, 418), wilson(288, 375), prevalence)
    ppv = hit * prevalence / (hit * prevalence + (1 - rejection) * (1 - prevalence))
    npv = rejection * (1 - prevalence) / ((1 - hit) * prevalence + rejection * (1 - prevalence))
    errors = np.sqrt([178 / 240 / 418 + 288 / 87 / 375, 240 / 178 / 418 + 87 / 288 / 375])
    for ours, value, error in zip(found.values(), (ppv, npv), errors, strict=True):
        assert ours == pytest.approx(expit(logit(value) + np.array([0, -1.96, 1.96]) * error), abs=5e-4)


@settings(derandomize=True, max_examples=40, deadline=None, database=None)
@given(st.integers(0, 12), st.integers(0, 12), st.sampled_from([0.001, 0.3, 0.99]))
def test_a_predictive_value_lies_in_an_interval_with_width_or_is_undefined(hits, rejections, prevalence):
    found = predictive_values(wilson(hits, 12), wilson(rejections, 12), prevalence)
    for (value, low, high), calls in zip(found.values(), (hits + 12 - rejections, rejections + 12 - hits), strict=True):
        assert (0 <= low <= value <= high <= 1 and low < high) if calls else np.isnan(value)


@pytest.mark.parametrize("threshold", [0.1, 0.5])
def test_net_benefit_is_vickers_and_its_interval_counts_patients(threshold):
    truth, risks = draw(np.random.default_rng(0), 5000, -1.2, 2.0)
    treated, odds = risks >= threshold, threshold / (1 - threshold)
    _, alarms, _, hits = confusion_matrix(truth, treated, normalize="all").ravel()
    reach = 1.96 * sem((treated * (truth - ~truth * odds)).reshape(-1, 2).mean(1))
    found = net_benefit(truth, treated, threshold, np.arange(10_000) // 2)
    assert found == pytest.approx(hits - alarms * odds + np.array([0, -reach, reach]), abs=3e-4)
