import numpy as np
import pytest
from scipy import stats

from orchestrator.evaluation.statistics.power import detectable_auroc
from orchestrator.evaluation.statistics.resampling import t_test
from orchestrator.evaluation.statistics.significance import Uncertainty, between, holm
from tests.orchestrator.evaluation import simulations
from tests.orchestrator.evaluation.retraining import Design, Study


@pytest.mark.slow
def test_intervals_and_a_final_models_range_hold_their_true_scores():
    covered = simulations.coverage(range(150), Design(positives=40, folds=(1,) * 10), 0.9, simulations.ERRATIC)
    assert covered["interval"].between(0.9, 0.99).all() and (covered["range"] >= 0.88).all(), covered


@pytest.mark.slow
def test_a_true_lead_is_found_and_a_lucky_seed_is_not():
    lead = simulations.verdicts(range(100), Design(repeats=3), "a true lead").loc["auroc"]
    # The power is about 0.7, and so few studies measure it with a standard error of 0.05.
    assert lead["difference"] == pytest.approx(0.04, abs=0.005) and lead["declared"] >= 0.6
    assert simulations.verdicts(range(100), Design(), "two seeds")["declared"].max() <= 0.06


def test_readers_who_are_as_good_on_average_seldom_differ():
    assert 0.02 <= simulations.reader_verdicts(range(300), readers=7)["declared"].item() <= 0.08


def test_the_spread_of_equal_fits_and_its_sum_with_another_are_welchs():
    a, b = np.array([0.03, 0.01, 0.05, -0.01, 0.04]), np.array([0.0, 0.02, -0.03])
    total = Uncertainty.of_sum(between(a, np.ones(5)), between(b, np.ones(3)))
    welch = stats.ttest_ind(a, b, equal_var=False)
    found = t_test(a.mean() - b.mean(), total.error, total.freedom)
    assert list(found.values())[1:] == pytest.approx([*welch.confidence_interval(), welch.pvalue])


def test_the_detectable_difference_has_a_power_of_four_in_five():
    total = Uncertainty(0.01, 20)
    assert stats.nct.sf(total.reach / total.error, 20, total.detectable / total.error) == pytest.approx(0.8, abs=0.003)


def test_one_large_fold_among_tiny_ones_says_little_about_retraining():
    assert between(np.array([0.0, 0.1, 0.2]), np.array([380, 10, 10])).freedom < 2


def test_scores_that_agree_exactly_give_no_false_certainty():
    assert np.isnan(list(t_test(0.1, 0.0, 9).values())[1:]).all()
    assert t_test(0.0, 0.0, 9)["p"] == 1


def test_holm_steps_down_and_counts_missing_tests():
    assert holm(np.array([0.04, 0.01, 0.03, 0.6])) == pytest.approx([0.09, 0.04, 0.09, 0.6])
    assert holm(np.array([np.nan, 0.02])) == pytest.approx([np.nan, 0.04], nan_ok=True)


def test_repeats_and_patients_buy_power_and_one_fit_has_none():
    def detectable(repeats, **design):
        cases = Study(np.random.default_rng(0), Design(**design), np.ones(1)).cases
        return detectable_auroc(cases, repeats, redrawn=True)

    assert detectable(1) > detectable(3) > detectable(10) > detectable(100) > 0.5 * detectable(1)
    assert detectable(3, patients=1600, positives=520) == pytest.approx(detectable(3) / 2, rel=0.05)
    assert np.isnan(detectable(1, test_set=True)) and detectable(5, test_set=True) > detectable(1)
