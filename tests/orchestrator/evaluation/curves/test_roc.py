import numpy as np
import pytest

from orchestrator.evaluation.curves.roc import GRID, mean_curve
from tests.orchestrator.evaluation.shortcuts import estimate
from tests.orchestrator.evaluation.synthetic import cases_and_arm


@pytest.mark.parametrize("metric", ["auroc", "auprc"])
def test_the_drawn_curve_has_the_area_in_its_legend(metric):
    cases, arm = cases_and_arm(np.random.default_rng(0))
    area = np.trapezoid(mean_curve(cases, arm, metric, 0), GRID)
    assert area == pytest.approx(estimate(cases, arm, metric, 100).mean, abs=0.003)
