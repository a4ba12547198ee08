from dataclasses import replace

import pandas as pd
import pytest

from orchestrator.evaluation.analysis import analyse
from orchestrator.evaluation.cases import Results
from orchestrator.study.report_settings import ReportSettings
from tests.orchestrator.evaluation.shortcuts import analysis_of, arms_with_skills


@pytest.mark.parametrize(("skills", "best", "rival"), [((0, 1, 3), "c", "a"), ((3, 0, 1), "a", "c")])
def test_the_best_method_is_set_against_the_baseline_or_else_the_next_best(skills, best, rival):
    analysis = analysis_of(*arms_with_skills(*skills, patients=200))
    means = analysis.tables["summary"].query("metric == 'auroc'").set_index("method")["estimate"]
    verdict, margin = analysis.verdict, analysis.verdict.margin
    assert (verdict.best.method, margin.rival, verdict.tied, margin.significant) == (best, rival, False, True)
    assert margin.difference == pytest.approx(means[best] - means[rival])
    assert 0 < margin.ci_low < margin.difference < margin.ci_high


def test_a_tie_goes_to_the_baseline():
    cases, (arm,) = arms_with_skills(1)
    results = Results(cases, [replace(arm, method="b"), arm], "a", pd.DataFrame(), ReportSettings(resamples=100))
    verdict = analyse(results).verdict
    assert (verdict.best.method, verdict.tied, verdict.margin.significant) == ("a", True, False)
