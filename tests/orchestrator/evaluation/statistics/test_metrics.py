import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import softmax
from sklearn import metrics as reference

from orchestrator.evaluation.probabilities import choose, log_odds
from orchestrator.evaluation.statistics.decision import apply_decision
from orchestrator.evaluation.statistics.metrics import (
    COMPARED,
    brier,
    choice_metrics,
    kappa,
    ranking_metrics,
    score,
)
from orchestrator.storage.decision import Decision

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
    chosen, given_as = choose(probabilities, positive), {"sample_weight": weights}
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


@pytest.mark.parametrize("classes", [2, 3])
def test_probabilities_that_round_to_one_keep_the_order_of_their_logits(classes):
    labels = np.array([0, 0, 1, 1, 1])
    logits = np.zeros((5, classes), np.float32)
    logits[:, 0] = [60, 50, 40, 30, -5]
    probabilities = softmax(logits, axis=1)
    assert (probabilities[:4, 0] == 1).all()
    assert log_odds(probabilities)[:, 0] == pytest.approx(logits[:, 0] - np.log(classes - 1), abs=1e-4)
    assert score("auprc", labels, probabilities, 0) == pytest.approx(1)


@pytest.mark.parametrize("positive", [0, 1])
def test_exactly_one_half_is_positive_in_the_search_and_at_a_threshold(positive):
    even = np.full((1, 2), 0.5)
    assert score("accuracy", np.array([positive]), even, positive) == 1
    assert apply_decision(Decision(1.0, 0.0, 0.5), even, positive)[1] == choose(even, positive) == positive
