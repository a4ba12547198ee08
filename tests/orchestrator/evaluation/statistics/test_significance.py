import numpy as np
import pytest
from scipy import stats

from orchestrator.evaluation.statistics.significance import corrected_t_test, holm
from tests.orchestrator.evaluation import simulations


@pytest.mark.slow
def test_two_seeds_of_one_method_do_not_differ_though_the_permutation_test_says_so():
    rejected = simulations.seed_rejections(200, patients=200)
    assert rejected["corrected t-test"] <= 0.07 < rejected["permutation test"]


def test_t_tests_agree_with_scipy():
    differences = np.array([0.03, 0.01, 0.05, -0.01, 0.04])
    plain = stats.ttest_1samp(differences, 0)
    assert list(corrected_t_test(differences, 0).values()) == pytest.approx(
        [*plain.confidence_interval(), plain.pvalue]
    )
    # Five folds: the variance grows from 1/5 to 1/5 + 1/4, so t shrinks by 1.5.
    assert corrected_t_test(differences, 0.25)["p"] == pytest.approx(2 * stats.t.sf(plain.statistic / 1.5, 4))


def test_folds_that_agree_exactly_give_no_false_certainty():
    assert np.isnan(list(corrected_t_test(np.full(3, 0.1), 0.5).values())).all()
    assert corrected_t_test(np.zeros(3), 0.5)["p"] == 1


def test_holm_steps_down_and_counts_missing_tests():
    assert holm(np.array([0.04, 0.01, 0.03, 0.6])) == pytest.approx([0.09, 0.04, 0.09, 0.6])
    assert holm(np.array([np.nan, 0.02])) == pytest.approx([np.nan, 0.04], nan_ok=True)
