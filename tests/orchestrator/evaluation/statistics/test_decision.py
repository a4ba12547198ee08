import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import minimize_scalar
from scipy.special import expit, logit, softmax
from sklearn import metrics as reference
from sklearn.calibration import _sigmoid_calibration

from orchestrator.evaluation.statistics.decision import apply_decision, fit_decision
from orchestrator.storage.decision import Decision
from tests.orchestrator.evaluation.synthetic import cases_and_arm

seeded = settings(derandomize=True, max_examples=20, deadline=None, database=None)


def through_json(decision):
    return Decision.from_stored(json.loads(json.dumps(decision.stored())))


@pytest.mark.parametrize("positive", [0, 1])
def test_two_class_decision_equals_platts_and_youdens(positive):
    cases, arm = cases_and_arm(np.random.default_rng(0), patients=100)
    truth, raw = cases.labels == positive, arm.probabilities[:, positive]
    decision = through_json(fit_decision(cases.labels, arm.probabilities, positive))
    calibrated, chosen = apply_decision(decision, arm.probabilities, positive)
    a, b = _sigmoid_calibration(logit(raw), truth.astype(int))
    assert calibrated[:, positive] == pytest.approx(expit(-(a * logit(raw) + b)), abs=1e-4)
    false_rate, true_rate, _ = reference.roc_curve(truth, raw)
    youden = 2 * reference.balanced_accuracy_score(cases.labels, chosen) - 1
    assert youden == pytest.approx((true_rate - false_rate).max())


def test_many_class_decision_undoes_overconfidence():
    cases, arm = cases_and_arm(np.random.default_rng(0), classes=("a", "b", "c"), patients=500)
    logs = 3 * np.log(arm.probabilities)
    decision = fit_decision(cases.labels, softmax(logs, axis=1), None)
    best = minimize_scalar(lambda s: reference.log_loss(cases.labels, softmax(s * logs, axis=1)), bounds=(0.01, 5)).x
    assert decision.stored() == {"calibration": {"slope": pytest.approx(best, rel=0.03)}, "threshold": None}
    assert (apply_decision(decision, softmax(logs, axis=1), None)[0].argmax(1) == arm.chosen).all()


@seeded
@given(st.lists(st.tuples(st.integers(0, 1), st.sampled_from([0, 1e-9, 0.3, 0.5, 0.9, 1])), min_size=2, max_size=12))
def test_calibration_keeps_the_order_whatever_it_was_fitted_on(rows):
    labels, raw = np.transpose([(0, rows[0][1]), (1, rows[1][1]), *rows[2:]])
    decision = fit_decision(labels.astype(int), np.stack([1 - raw, raw], axis=1), 1)
    rising = np.linspace(0.2, 0.8, 9)
    assert (np.diff(apply_decision(decision, np.stack([1 - rising, rising], axis=1), 1)[0][:, 1]) > 0).all()


def test_a_saved_decision_keeps_its_meaning():
    stored = {"calibration": {"slope": 2.0, "intercept": -1.0}, "threshold": 0.25}
    saved = Decision.from_stored(stored)
    assert json.dumps(saved.stored()) == json.dumps(stored)
    calibrated, chosen = apply_decision(saved, np.array([[0.25, 0.75], [0.2, 0.8]]), 0)
    assert calibrated[:, 0] == pytest.approx(expit(2 * logit([0.25, 0.2]) - 1))
    assert chosen.tolist() == [0, 1]


@pytest.mark.parametrize("target", [0.5, 0.9, 0.95, 1.0])
def test_a_threshold_reaches_its_target_and_is_no_lower_than_it_must_be(target):
    cases, arm = cases_and_arm(np.random.default_rng(0), patients=100)
    decision = through_json(fit_decision(cases.labels, arm.probabilities, 0, target))
    reached = reference.recall_score(cases.labels, apply_decision(decision, arm.probabilities, 0)[1], pos_label=0)
    assert target <= reached <= target + 2 / np.sum(cases.labels == 0)
    assert decision.target_sensitivity == target


def test_a_threshold_reaches_its_target_on_new_patients_on_average():
    """With 20 positives, the highest threshold that finds 18 of them would find 86% of new ones."""
    generator, labels = np.random.default_rng(0), np.arange(60) < 20
    scores = np.where(labels, generator.random((200, 60)), 0)
    found = [1 - fit_decision(labels * 1, np.stack([1 - each, each], axis=1), 1, 0.9).threshold for each in scores]
    assert 0.9 <= np.mean(found) <= 0.94
