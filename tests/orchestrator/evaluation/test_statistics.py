from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score

from orchestrator.evaluation import resampling
from orchestrator.evaluation.analysis import analyse
from orchestrator.evaluation.cases import Arm, Cases, Results
from orchestrator.evaluation.comparisons import corrected_t_test, holm
from orchestrator.evaluation.metrics import score
from orchestrator.evaluation.resampling import Bootstrap, permutation_tests
from orchestrator.evaluation.subgroups import REST, group_names
from orchestrator.report.figures import GRID, mean_curve
from orchestrator.study.report_settings import ReportSettings
from tests.orchestrator.evaluation import simulations
from tests.orchestrator.evaluation.synthetic import TWO, cases_and_arm, probabilities


def tables_of(cases, arms, **options):
    options = {"test_to_train": 0.25, "settings": ReportSettings(resamples=200), "samples": pd.DataFrame()} | options
    analysis = analyse(Results(cases, arms, arms[0].method, **options))
    return {table.name: table.values for table in analysis.tables} | {"headline": analysis.lead[0]}


def estimate(cases, arm, metric="auroc", resamples=2000):
    return Bootstrap(cases, resamples, 0).estimate([arm])[0][metric]


def test_intervals_cover_the_truth_with_correlated_pairs():
    covered = simulations.coverage(500, patients=200)
    assert covered.between(0.92, 0.97).all(), covered


def test_the_permutation_test_keeps_its_size():
    rejected = simulations.permutation_rejections(400, patients=100)
    assert rejected.between(0.03, 0.07).all(), rejected


def test_two_seeds_of_one_method_do_not_differ_though_the_permutation_test_says_so():
    rejected = simulations.seed_rejections(200, patients=200)
    assert rejected["corrected t-test"] <= 0.07 < rejected["permutation test"]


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
        return np.subtract(*(roc_auc_score(cases.labels == 0, ranks[side].ravel()) for side in (first, second)))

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


def test_a_fold_without_a_class_is_counted_and_not_averaged_in():
    cases, arm = cases_and_arm(np.random.default_rng(0))
    rows = np.flatnonzero((cases.rows["outer"] > 0) | (cases.labels == 1))
    tables = tables_of(cases.take(rows), [arm.take(rows)])
    auroc = tables["summary"].set_index("metric").loc["auroc"]
    assert (auroc["folds_undefined"], auroc["mean"]) == (1, pytest.approx(estimate(cases, arm).folds[1:].mean()))
    assert "undefined in 1 of 5 folds" in tables["headline"]


def test_one_test_set_gets_intervals_but_no_sd_or_fold_test():
    generator = np.random.default_rng(0)
    cases, arm = cases_and_arm(generator, 0.5, folds=1)
    tables = tables_of(cases, [arm, Arm("b", 1.0, probabilities(generator, cases.rows, skill=3))], test_to_train=None)
    assert tables["summary"]["sd"].isna().all()
    assert tables["comparisons"][["p", "p_holm", "p_uncorrected"]].isna().all(axis=None)
    assert (tables["comparisons"]["ci_low"] > 0).all()
    assert "for these fitted models only" in tables["headline"]


@pytest.mark.parametrize(
    ("skills", "words"),
    [
        ((0, 3), "over the baseline “a” is 0."),
        ((3, 0), "over the next best, “b”, is 0."),
        ((1.5, 1.5), "could be chance"),
    ],
)
def test_the_headline_names_the_winner_and_how_sure_it_is(skills, words):
    generator = np.random.default_rng(0)
    cases, _ = cases_and_arm(generator)
    arms = [Arm(name, 1.0, probabilities(generator, cases.rows, skill=s)) for name, s in zip("ab", skills, strict=True)]
    headline = tables_of(cases, arms)["headline"]
    assert words in headline
    assert ("more than chance" in headline) == (skills[0] != skills[1]) == ("CI -" not in headline)


def test_labels_needed_asks_for_evidence_at_every_larger_fraction():
    generator = np.random.default_rng(0)
    cases, _ = cases_and_arm(generator, patients=150)
    skills = {"base": (0, 0, 1), "strong": (0, 4, 4), "lucky": (4, 0, 4), "alike": (1, 1, 1)}
    arms = [
        Arm(name, fraction, probabilities(generator, cases.rows, skill=skill))
        for name, each in skills.items()
        for fraction, skill in zip((0.6, 0.8, 1.0), each, strict=True)
    ]
    needed = tables_of(cases, arms)["labels_needed"].query("metric == 'auroc'")
    assert needed["smallest_fraction"].tolist() == pytest.approx([1.0, 0.8, 1.0, np.nan], nan_ok=True)


@pytest.mark.parametrize("rule", ["max", "mean"])
def test_per_patient_scores_follow_the_kind_of_cohort(rule):
    generator = np.random.default_rng(0)
    rows = cases_and_arm(generator, folds=1)[0].rows
    if rule == "mean":
        rows["label"] = rows.groupby("patient")["label"].transform("first")
    cases = Cases.in_order(rows, list(TWO), "anomaly")
    arm = Arm("model", 1.0, probabilities(generator, cases.rows))
    patients = cases.rows.assign(y=cases.labels == 0, p=arm.probabilities[:, 0]).groupby("patient")
    found = tables_of(cases, [arm])["per_patient"].set_index("metric").loc["auroc", "mean"]
    assert found == pytest.approx(roc_auc_score(patients["y"].any(), patients["p"].agg(rule)))


@pytest.mark.parametrize("metric", ["auroc", "auprc"])
def test_the_drawn_curve_has_the_area_in_its_legend(metric):
    cases, arm = cases_and_arm(np.random.default_rng(0))
    area = np.trapezoid(mean_curve(cases, arm, metric, 0), GRID)
    assert area == pytest.approx(estimate(cases, arm, metric, 100).mean, abs=0.003)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([f"MRN{i}" for i in range(30)], {}),
        (["North"] * 12 + ["north "] * 8 + ["Dr X"] * 3, {"North": 20}),
        (["a"] * 10 + ["b"] * 6 + [""] * 6, {"a": 10, REST: 12}),
        ([f"{age},5" for age in range(20, 80)], {"under 40": 20, "40 to under 60": 20, "60 and over": 20}),
    ],
)
def test_subgroups_are_never_small_enough_to_name_a_patient(values, expected):
    # Twenty images of each patient, so that counting samples would let every group through.
    names = group_names(pd.Series(np.repeat(values, 20)), pd.Series(np.arange(len(values)).repeat(20)))
    assert (names.value_counts(sort=False) // 20).to_dict() == expected
