import numpy as np
import pytest

from orchestrator.evaluation.curves.roc import GRID, mean_curve
from tests.orchestrator.evaluation.shortcuts import estimate
from tests.orchestrator.evaluation.synthetic import cases_and_arm


@pytest.mark.parametrize("metric", ["auroc", "auprc"])
def test_the_drawn_curve_has_the_area_in_its_legend(metric):
    cases, arm = cases_and_arm(np.random.default_rng(0))
    area = np.trapezoid(mean_curve(cases, arm, metric, 0), GRID)
    assert area == pytest.approx(estimate(cases, arm, metric, 100).value, abs=0.003)


def test_a_guess_in_small_folds_is_drawn_near_the_line_of_chance():
    cases, arm = cases_and_arm(np.random.default_rng(0), patients=200, folds=20, skill=0)
    area, auprc = np.trapezoid(mean_curve(cases, arm, "auprc", 0), GRID), estimate(cases, arm, "auprc", 100)
    assert area == pytest.approx(auprc.value, abs=0.005) and area < auprc.mean - 0.02
