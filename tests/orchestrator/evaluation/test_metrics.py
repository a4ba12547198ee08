import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import minimize_scalar
from scipy.special import expit, logit, softmax
from sklearn import metrics as reference
from sklearn.calibration import _sigmoid_calibration
from sklearn.manifold import TSNE, trustworthiness

from orchestrator.evaluation.decision import apply_decision, fit_decision
from orchestrator.evaluation.metrics import COMPARED, brier, choice_metrics, kappa, ranking_metrics, score
from orchestrator.report.tsne import affinities, tsne
from tests.orchestrator.evaluation.synthetic import cases_and_arm

seeded = settings(derandomize=True, max_examples=20, deadline=None, database=None)


def tied_predictions(seed, classes, size=30):
    generator = np.random.default_rng(seed)
    labels = generator.permutation(np.r_[:classes, generator.integers(classes, size=size)])
    raw = generator.integers(1, 4, (len(labels), classes)) + np.eye(classes)[labels]
    return labels, raw / raw.sum(1, keepdims=True), generator


@seeded
@given(
    seed=st.integers(0, 10**6), design=st.sampled_from([(2, 0), (2, 1), (3, None), (4, None)]), weighted=st.booleans()
)
def test_metrics_equal_scikit_learns_with_ties_and_weights(seed, design, weighted):
    classes, positive = design
    labels, probabilities, generator = tied_predictions(seed, classes)
    weights = generator.integers(1, 4 if weighted else 2, len(labels)).astype(float)
    chosen, given_as = probabilities.argmax(1), {"sample_weight": weights}
    columns = slice(None) if positive is None else positive
    truth = np.eye(classes)[labels][:, columns]
    precision, recall, f1, _ = reference.precision_recall_fscore_support(
        labels, chosen, zero_division=np.nan, **given_as
    )
    expected = {
        "auroc": reference.roc_auc_score(truth, probabilities[:, columns], **given_as),
        "auprc": reference.average_precision_score(truth, probabilities[:, columns], **given_as),
        "accuracy": reference.accuracy_score(labels, chosen, **given_as),
        "balanced_accuracy": reference.balanced_accuracy_score(labels, chosen, **given_as),
        "f1_weighted": reference.f1_score(labels, chosen, average="weighted", **given_as),
        "f1_macro": reference.f1_score(labels, chosen, average="macro", **given_as),
        "precision/1": precision[1],
        "recall/1": recall[1],
        "f1/1": f1[1],
        "specificity/1": reference.recall_score(labels != 1, chosen != 1, **given_as),
        "accuracy/1": reference.accuracy_score(labels == 1, chosen == 1, **given_as),
    }
    found = ranking_metrics(labels, probabilities, weights, positive)
    found |= choice_metrics(labels, chosen, weights, classes, positive)
    assert {name: float(found[name]) for name in expected} == pytest.approx(expected, nan_ok=True)
    expected_brier = reference.brier_score_loss(labels, probabilities, **given_as)
    assert brier(labels, probabilities, weights, positive) == pytest.approx(expected_brier)
    assert kappa(labels, chosen, classes) == pytest.approx(reference.cohen_kappa_score(labels, chosen))
    if not weighted:
        assert [score(name, labels, probabilities, positive) for name in COMPARED] == pytest.approx(
            [expected[name] for name in COMPARED]
        )


@seeded
@given(seed=st.integers(0, 10**6))
def test_each_column_of_weights_equals_scoring_that_resample(seed):
    labels, probabilities, generator = tied_predictions(seed, 3, size=6)
    weights = generator.integers(3, size=(len(labels), 6))
    found = ranking_metrics(labels, probabilities, weights.astype(np.float32), None)
    found |= choice_metrics(labels, probabilities.argmax(1), weights.astype(np.float32), 3, None)
    for name in COMPARED:
        each = [score(name, labels.repeat(draw), probabilities.repeat(draw, 0), None) for draw in weights.T]
        assert found[name] == pytest.approx(each, abs=1e-6, nan_ok=True)


@pytest.mark.parametrize("metric", ["auroc", "auprc", "balanced_accuracy", "f1_macro"])
@pytest.mark.parametrize("only", [0, 1])
def test_an_absent_class_makes_a_metric_undefined(metric, only):
    assert np.isnan(score(metric, np.full(3, only), np.array([[0.2, 0.8], [0.6, 0.4], [0.5, 0.5]]), 1))


def test_diverged_predictions_have_no_score():
    assert np.isnan(score("accuracy", np.array([0, 1]), np.full((2, 2), np.nan), 1))


@pytest.mark.parametrize("positive", [0, 1])
def test_two_class_decision_equals_platts_and_youdens(positive):
    cases, arm = cases_and_arm(np.random.default_rng(0), patients=100)
    truth, raw = cases.labels == positive, arm.probabilities[:, positive]
    decision = json.loads(json.dumps(fit_decision(cases.labels, arm.probabilities, positive)))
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
    assert decision == {"calibration": {"slope": pytest.approx(best, rel=0.03)}, "threshold": None}
    assert (apply_decision(decision, softmax(logs, axis=1), None)[0].argmax(1) == arm.chosen).all()


@seeded
@given(st.lists(st.tuples(st.integers(0, 1), st.sampled_from([0, 1e-9, 0.3, 0.5, 0.9, 1])), min_size=2, max_size=12))
def test_calibration_keeps_the_order_whatever_it_was_fitted_on(rows):
    labels, raw = np.transpose([(0, rows[0][1]), (1, rows[1][1]), *rows[2:]])
    decision = fit_decision(labels.astype(int), np.stack([1 - raw, raw], axis=1), 1)
    rising = np.linspace(0.2, 0.8, 9)
    assert (np.diff(apply_decision(decision, np.stack([1 - rising, rising], axis=1), 1)[0][:, 1]) > 0).all()


def test_a_saved_decision_keeps_its_meaning():
    saved = {"calibration": {"slope": 2.0, "intercept": -1.0}, "threshold": 0.25}
    calibrated, chosen = apply_decision(saved, np.array([[0.25, 0.75], [0.2, 0.8]]), 0)
    assert calibrated[:, 0] == pytest.approx(expit(2 * logit([0.25, 0.2]) - 1))
    assert chosen.tolist() == [0, 1]


def test_tsne_is_as_good_as_scikit_learns():
    generator = np.random.default_rng(0)
    points = generator.normal(size=(90, 10)) + 3 * generator.normal(size=(3, 10)).repeat(30, 0)
    theirs = TSNE(perplexity=20, method="exact", random_state=0).fit(points)

    def divergence(positions):
        kernel = 1 / (1 + ((positions[:, None] - positions) ** 2).sum(-1))
        others = ~np.eye(90, dtype=bool)
        target = np.maximum(affinities(points, 20)[others], 1e-16)
        return (target * np.log(target / kernel[others] * kernel[others].sum())).sum()

    ours = tsne(points, 20)
    assert divergence(theirs.embedding_) == pytest.approx(theirs.kl_divergence_, rel=0.01)
    assert divergence(ours) < 1.15 * theirs.kl_divergence_
    assert trustworthiness(points, ours) > trustworthiness(points, theirs.embedding_) - 0.01


def test_tsne_of_a_collapsed_encoder_is_finite():
    assert np.isfinite(tsne(np.ones((12, 4)), 3)).all()
