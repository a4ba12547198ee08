import numpy as np
import pytest

from orchestrator.evaluation.cases import Arm
from orchestrator.evaluation.statistics.metrics import COMPARED
from tests.orchestrator.evaluation.shortcuts import arms_with_skills, tables_of
from tests.orchestrator.evaluation.synthetic import cases_and_arm, probabilities


def test_a_difference_is_the_method_minus_the_baseline():
    tables = tables_of(*arms_with_skills(1, 2))
    means = tables["summary"].query("metric == 'auroc'").set_index("method")["mean"]
    (row,) = tables["comparisons"].query("metric == 'auroc'").itertuples()
    assert (row.method_a, row.method_b) == ("b", "a")
    assert row.difference == pytest.approx(means["b"] - means["a"])


def test_one_test_set_gets_intervals_but_no_sd_or_fold_test():
    generator = np.random.default_rng(0)
    cases, arm = cases_and_arm(generator, 0.5, folds=1)
    tables = tables_of(cases, [arm, Arm("b", 1.0, probabilities(generator, cases.rows, skill=3))])
    assert tables["summary"]["sd"].isna().all()
    assert tables["comparisons"][["p", "p_holm", "p_uncorrected"]].isna().all(axis=None)
    assert (tables["comparisons"]["ci_low"] > 0).tolist() == [True] * len(COMPARED)
