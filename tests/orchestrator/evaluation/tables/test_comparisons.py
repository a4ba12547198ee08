from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from orchestrator.evaluation.cases import Arm, Results
from orchestrator.evaluation.scored import Scored
from orchestrator.evaluation.statistics.metrics import COMPARED
from orchestrator.evaluation.tables.comparisons import comparison_tables
from orchestrator.study.report_settings import ReportSettings
from tests.orchestrator.evaluation.retraining import Design, Learner, Study, signal_for
from tests.orchestrator.evaluation.shortcuts import arms_with_skills, tables_of
from tests.orchestrator.evaluation.synthetic import cases_and_arm, probabilities


def test_a_difference_is_the_method_minus_the_baseline():
    tables = tables_of(*arms_with_skills(1, 2))
    means = tables["summary"].query("metric == 'auroc'").set_index("method")["estimate"]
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


@pytest.mark.parametrize("design", [Design(), Design(folds=(5, 2, 1)), Design(repeats=5, test_set=True)])
def test_every_interval_agrees_with_its_p(design):
    study = Study(np.random.default_rng(0), design, signal_for(0.9, 12))
    arms = [replace(study.cross_validate(Learner(slice(n), 0.2))[0], method=str(n)) for n in (12, 9, 6, 2)]
    tables = comparison_tables(Scored.of(Results(study.cases, arms, "12", None, ReportSettings(resamples=200))))
    both = pd.concat([tables["comparisons"], tables["class_comparisons"]])
    assert ((both["ci_low"] > 0) | (both["ci_high"] < 0)).tolist() == (both["p"] < 0.05).tolist()
    assert 0 < (both["p"] < 0.05).mean() < 1 and (both["detectable"] > both["ci_high"] - both["difference"]).all()
    same = tables["class_comparisons"].query("metric == 'auroc' and `class` == 1")
    assert same["p"].tolist() == pytest.approx(tables["comparisons"].query("metric == 'auroc'")["p"].tolist())
