import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import lsq_linear

from orchestrator.evaluation.statistics.power_law import EXPONENTS, HORIZON, fit_power_laws

FRACTIONS = np.array([0.2, 0.4, 0.6, 0.8, 1.0])


def test_an_exact_power_law_is_recovered_and_inverted():
    def law(fractions):
        return 0.95 - 0.08 * fractions ** -EXPONENTS[4]

    curve = fit_power_laws(FRACTIONS, law(FRACTIONS)[:, None], 1e-4, 0.5)
    assert curve.at(2.0) == pytest.approx(law(2.0))
    assert curve.reaching(law(1.5)) == pytest.approx(1.5)
    assert curve.reaching(0.96) == np.inf


def test_a_steady_climb_is_not_forced_to_flatten():
    # The true AUROCs of a linear learner with 3,000 features and 320 patients. Twice as many give 0.850.
    curve = fit_power_laws(np.array([0.2, 0.5, 1]), np.array([[0.663], [0.737], [0.797]]), 0.002, 0.5)
    assert curve.at(2.0) == pytest.approx(0.850, abs=0.015)


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.lists(st.floats(0.5, 1), min_size=5, max_size=5), st.floats(0, 1))
def test_any_scores_get_scipys_best_rising_curve_below_1(scores, lot):
    curve = fit_power_laws(FRACTIONS, np.array(scores)[:, None], 0.05, lot)
    roots = np.sqrt(FRACTIONS)
    terms = np.stack([np.ones(5), FRACTIONS ** -(c := curve.exponent.item()) - HORIZON**-c], axis=1)
    best = lsq_linear(terms * roots[:, None], (1 - np.array(scores)) * roots, bounds=(0, np.inf), method="bvls").x
    assert curve.at(FRACTIONS)[:, 0] == pytest.approx(1 - terms @ best, abs=1e-6)
