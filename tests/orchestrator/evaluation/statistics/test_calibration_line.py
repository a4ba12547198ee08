import numpy as np
import pytest
from scipy.special import expit, logit, stdtrit
from statsmodels.genmod.families import Binomial
from statsmodels.genmod.generalized_estimating_equations import GEE

from orchestrator.evaluation.statistics.calibration_line import calibration_intercept, calibration_slope, log_odds_of
from tests.orchestrator.evaluation.clinical_simulations import draw

TRUTH, RISKS = draw(np.random.default_rng(0), 200, -1.2, 2.0)
PATIENTS = np.arange(400) // 2


def test_slope_and_intercept_equal_statsmodels():
    claimed, ones = 2 * logit(RISKS) + 1, np.ones((400, 1))
    for ours, design, offset in (calibration_slope, np.c_[claimed, ones], None), (calibration_intercept, ones, claimed):
        model = GEE(TRUTH * 1.0, design, PATIENTS, family=Binomial(), offset=offset)
        fit = model.fit(cov_type="bias_reduced")
        reach = stdtrit(200 - design.shape[1], 0.975) * fit.bse[0]
        assert ours(TRUTH, claimed, PATIENTS) == pytest.approx(fit.params[0] + np.array([0, -reach, reach]), abs=1e-4)


def test_a_calibrated_model_looks_calibrated_and_an_overconfident_one_does_not():
    generator, held = np.random.default_rng(0), []
    for _ in range(300):
        truth, risks = draw(generator, 200, -1.2, 2.0)
        slope, intercept = (fit(truth, logit(risks), PATIENTS) for fit in (calibration_slope, calibration_intercept))
        held.append([slope.ci_low < 1 < slope.ci_high, intercept.ci_low < 0 < intercept.ci_high])
    assert np.mean(held, axis=0) == pytest.approx([0.95, 0.95], abs=0.03)
    assert calibration_slope(TRUTH, 2 * logit(RISKS), PATIENTS).ci_high < 1
    assert calibration_intercept(TRUTH, logit(RISKS) + 1, PATIENTS).ci_high < 0


def test_repeats_of_the_same_patients_narrow_nothing():
    once = TRUTH, logit(RISKS), PATIENTS
    assert calibration_slope(*(np.tile(each, 3) for each in once)) == pytest.approx(calibration_slope(*once), abs=1e-5)


def test_probabilities_rounded_to_zero_leave_the_slope_alone():
    truth, risks = draw(np.random.default_rng(0), 4000, -3.0, 3.0)
    rounded = np.stack([risks, 1 - risks], axis=1).round(2)
    assert truth[rounded[:, 0] == 0].any()
    assert calibration_slope(truth, log_odds_of(rounded, 0), np.arange(8000)).estimate == pytest.approx(1, abs=0.1)


def test_saturated_probabilities_keep_their_log_odds():
    assert log_odds_of(expit(np.array([[50.0, -50.0], [-1, 1]])), 0) == pytest.approx([50, -1])


@pytest.mark.parametrize("log_odds", [np.where(TRUTH, 3.0, -3.0), np.zeros(400)], ids=["separated", "constant"])
def test_a_slope_that_does_not_exist_is_undefined(log_odds):
    assert np.isnan(calibration_slope(TRUTH, log_odds, PATIENTS)).all()
    assert np.isfinite(calibration_intercept(TRUTH, log_odds, PATIENTS)).all()
