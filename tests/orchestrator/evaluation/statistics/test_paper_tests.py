import numpy as np
import pytest
from scipy import stats

from orchestrator.evaluation.cases import Arm
from orchestrator.evaluation.statistics.paper_tests import paired_t_test, permutation_tests
from orchestrator.evaluation.statistics.resampling import Bootstrap
from tests.orchestrator.evaluation.retraining import Design, Learner, Study, signal_for
from tests.orchestrator.evaluation.synthetic import cases_and_arm, probabilities


@pytest.mark.parametrize("design", [Design(), Design(repeats=5, test_set=True)], ids=["folds", "one test set"])
def test_the_paired_t_test_and_the_sd_are_over_the_five_fits(design):
    study = Study(np.random.default_rng(0), design, signal_for(0.8, 5))
    arms = [study.cross_validate(Learner(slice(count), 0.5))[0] for count in (3, 5)]
    first, second = (each["auroc/1"] for each in Bootstrap(study.cases, 100, 0).estimate(arms))
    assert (len(first.folds), first.sd) == (5, pytest.approx(stats.tstd(first.folds)))
    assert paired_t_test(study.cases, first, second) == pytest.approx(stats.ttest_rel(first.folds, second.folds).pvalue)


def test_the_permutation_test_agrees_with_scipys_exact_one_and_ignores_scale():
    generator = np.random.default_rng(3)
    cases, arm = cases_and_arm(generator, 2, patients=9, folds=1)
    other = Arm("other", 1.0, probabilities(generator, cases.rows, skill=0.5))
    ranks = np.concatenate([stats.rankdata(each.probabilities[:, 0]).reshape(9, 2) for each in (arm, other)])

    def difference(first, second):
        sides = (ranks[side].ravel() for side in (first, second))
        # AUROC is half of one plus the mean sign over all pairs of a positive and a negative.
        return (
            np.subtract(*(np.sign(side[cases.labels == 0, None] - side[cases.labels == 1]).mean() for side in sides))
            / 2
        )

    exact = stats.permutation_test([np.arange(9), np.arange(9, 18)], difference, permutation_type="samples").pvalue
    shrunk = Arm("shrunk", 1.0, 0.5 + (arm.probabilities - 0.5) / 100)
    tests = permutation_tests(cases, [(arm, other), (shrunk, other), (arm, shrunk)], 20_000, 0)
    assert tests[0]["auroc"] == pytest.approx(exact, abs=0.01)
    assert tests[1] == tests[0]
    assert set(tests[2].values()) == {1}


def test_the_smallest_permutation_p_is_one_over_draws_plus_one():
    generator = np.random.default_rng(0)
    cases, arm = cases_and_arm(generator, 6)
    guess = Arm("guess", 1.0, probabilities(generator, cases.rows, skill=0))
    assert permutation_tests(cases, [(arm, guess)], 99, 0)[0]["auroc"] == 0.01
