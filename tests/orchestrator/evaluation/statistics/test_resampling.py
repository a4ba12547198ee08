from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from orchestrator.evaluation.cases import Arm
from orchestrator.evaluation.statistics import resampling
from orchestrator.evaluation.statistics.metrics import score
from orchestrator.evaluation.statistics.resampling import permutation_tests
from tests.orchestrator.evaluation import simulations
from tests.orchestrator.evaluation.shortcuts import estimate, tables_of
from tests.orchestrator.evaluation.synthetic import cases_and_arm, probabilities


@pytest.mark.slow
def test_intervals_cover_the_truth_with_correlated_pairs():
    covered = simulations.coverage(500, patients=200)
    assert covered.between(0.92, 0.97).all(), covered


@pytest.mark.slow
def test_the_permutation_test_keeps_its_size():
    rejected = simulations.permutation_rejections(400, patients=100)
    assert rejected.between(0.03, 0.07).all(), rejected


@pytest.mark.parametrize("copies", ["rows", "repeats"])
def test_the_same_patients_again_narrow_nothing(copies):
    generator = np.random.default_rng(0)
    cases, arm = cases_and_arm(generator)
    arms = [arm, Arm("other", 1.0, probabilities(generator, cases.rows, skill=2))]
    rows = np.tile(np.arange(len(cases.rows)), 3)
    tripled = cases.take(rows)
    if copies == "repeats":
        tripled = replace(tripled, rows=tripled.rows.assign(repeat=np.arange(3).repeat(len(cases.rows))))
    once, thrice = tables_of(cases, arms), tables_of(tripled, [each.take(rows) for each in arms])
    for table, columns in ("summary", ["ci_low", "ci_high"]), ("comparisons", ["ci_low", "p", "p_permutation"]):
        assert thrice[table][columns].to_numpy() == pytest.approx(once[table][columns].to_numpy(), abs=1e-5)


def test_auroc_and_its_error_agree_with_cvauc():
    # R's cvAUC 1.1.4 on these rows: ci.pooled.cvAUC(split(p, outer), split(y, outer), ids = split(patient, outer)).
    found = estimate(*cases_and_arm(np.random.default_rng(5), patients=400), resamples=10_000)
    assert found.mean == pytest.approx(0.926686995744)
    assert found.draws.std() == pytest.approx(0.01132639, rel=0.05)


def test_the_bootstrap_agrees_with_scipys_over_patients():
    cases, arm = cases_and_arm(np.random.default_rng(0), patients=150, folds=1)

    def auroc(patients):
        rows = np.r_[2 * patients, 2 * patients + 1]
        return score("auroc", cases.labels[rows], arm.probabilities[rows], 0)

    theirs, ours = stats.bootstrap([np.arange(150)], auroc, n_resamples=1500, rng=0), estimate(cases, arm)
    assert ours.draws.std() == pytest.approx(theirs.standard_error, rel=0.06)
    assert (ours.ci_low, ours.ci_high) == pytest.approx(tuple(theirs.confidence_interval), abs=0.012)


@pytest.mark.parametrize("skill", [1.5, 50], ids=["ordinary", "perfect"])
def test_accuracy_of_independent_cases_gets_wilsons_interval(skill):
    cases, arm = cases_and_arm(np.random.default_rng(0), skill, patients=200, folds=1, sides=1)
    found = estimate(cases, arm, "accuracy", 10_000)
    wilson = stats.binomtest(int((arm.chosen == cases.labels).sum()), 200).proportion_ci(method="wilson")
    assert (found.ci_low, found.ci_high) == pytest.approx(tuple(wilson), abs=0.002)


def test_working_in_blocks_changes_nothing(monkeypatch):
    cases, arm = cases_and_arm(np.random.default_rng(0))
    whole = estimate(cases, arm, resamples=300)
    monkeypatch.setattr(resampling, "BLOCK", 1000)
    assert estimate(cases, arm, resamples=300).draws == pytest.approx(whole.draws, nan_ok=True)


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
