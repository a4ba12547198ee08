from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from orchestrator.evaluation.cases import Arm
from orchestrator.evaluation.statistics import resampling
from orchestrator.evaluation.statistics.metrics import score
from orchestrator.evaluation.statistics.resampling import Bootstrap
from tests.orchestrator.evaluation.shortcuts import estimate, tables_of
from tests.orchestrator.evaluation.synthetic import cases_and_arm, probabilities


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
    assert found.value == pytest.approx(0.926686995744)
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


def test_patients_joined_by_near_copies_count_as_one():
    cases, arm = cases_and_arm(np.random.default_rng(0), sides=1)
    rows = np.arange(len(cases.rows)).repeat(4)
    copies = cases.take(rows).rows.assign(unit=lambda rows: rows["patient"], patient=range(len(rows)))
    once, joined = (
        estimate(*each, "accuracy") for each in [(cases, arm), (replace(cases, rows=copies), arm.take(rows))]
    )
    assert (joined.ci_low, joined.ci_high) == pytest.approx((once.ci_low, once.ci_high))


def test_a_subset_and_any_statistic_share_the_draws():
    cases, arm = cases_and_arm(np.random.default_rng(0))
    bootstrap, ill, right = Bootstrap(cases, 100, 0), np.flatnonzero(cases.labels == 0), arm.chosen == cases.labels
    whole = bootstrap.estimate([arm])[0]
    part = bootstrap.on(cases.take(ill)).estimate([arm.take(ill)], "none")[0]
    own = bootstrap.statistic(lambda rows, weights: {"right": right[rows] @ weights / weights.sum(0)})
    assert part["accuracy"].draws == pytest.approx(whole["sensitivity"].draws)
    assert own["right"].draws == pytest.approx(whole["accuracy"].draws)
