import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import ndtri
from sklearn.metrics import average_precision_score, roc_auc_score

from orchestrator.evaluation.statistics.across_folds import AlignedFolds


def areas(truth, scores, fold):
    folds = [np.flatnonzero(fold == each) for each in np.unique(fold)]
    aligned = AlignedFolds(truth, scores, np.arange(len(truth)), folds, np.array([len(rows) for rows in folds]))
    return [area.item() for area in aligned.areas(np.ones((len(truth), 1)))]


@pytest.mark.parametrize(
    ("positives", "shift"),
    [(40, [0]), (25, [2.2]), (130, [2.2]), (25, [0, 0, 5])],
    ids=["noise", "rare", "common", "a third are obvious"],
)
def test_auprc_from_ten_small_folds_is_that_of_a_large_sample(positives, shift):
    generator = np.random.default_rng(0)

    def drawn(scale):
        truth = np.arange(400 * scale) < positives * scale
        return truth, generator.normal(size=len(truth)) + truth * generator.choice(shift, len(truth))

    found = np.mean([areas(*drawn(1), np.arange(400) % 10)[1] for _ in range(200)])
    assert found == pytest.approx(average_precision_score(*drawn(300)), abs=0.015 if positives > 25 else 0.03)


@pytest.mark.parametrize(
    ("patients", "scored"),
    [
        (400, lambda truth, noise: 1.0 * (truth & (noise > 0))),
        (400, lambda truth, noise: 1.0 * (noise + 2 * truth > 2)),
        (30, lambda truth, noise: noise),
    ],
    ids=["half are found and the rest tie", "hard answers", "a guess with two negatives a fold"],
)
def test_neither_ties_nor_folds_of_three_raise_auprc(patients, scored):
    generator = np.random.default_rng(0)

    def drawn(count):
        truth = np.arange(count) < count / 3
        return truth, scored(truth, generator.normal(size=count))

    found = np.mean([areas(*drawn(patients), np.arange(patients) % 10)[1] for _ in range(100)])
    assert found == pytest.approx(average_precision_score(*drawn(30_000)), abs=0.03 if patients == 400 else 0.07)


@settings(derandomize=True, max_examples=30, deadline=None)
@given(st.lists(st.tuples(st.integers(1, 9), st.integers(1, 30)), min_size=2, max_size=5), st.integers(0, 2))
def test_areas_ignore_each_folds_scale_and_keep_their_ends(sizes, decimals):
    generator = np.random.default_rng(0)
    truth = np.concatenate([np.arange(ill + well) < ill for ill, well in sizes])
    fold = np.repeat(range(len(sizes)), np.sum(sizes, axis=1))
    scores = (ndtri(generator.random(len(truth))) + truth).round(decimals)
    found = areas(truth, scores, fold)
    each = [roc_auc_score(truth[fold == one], scores[fold == one]) for one in range(len(sizes))]
    assert found[0] == pytest.approx(np.average(each, weights=np.bincount(fold)))
    assert 0 < found[1] <= 1 + 1e-12
    assert areas(truth, np.exp(scores) * (1 + fold) - 9 * fold, fold) == pytest.approx(found)
    assert areas(truth, truth + 9.0 * fold, fold) == pytest.approx([1, 1])
    assert areas(truth, np.zeros(len(truth)), fold) == pytest.approx([0.5, truth.mean()])


def test_two_tiny_folds_do_not_outvote_a_large_one():
    truth, fold = np.arange(400) % 2 == 0, np.repeat([0, 1, 2], [380, 10, 10])
    scores = np.random.default_rng(0).normal(size=400) + truth * np.where(fold, 9, 0.5)
    assert areas(truth, scores, fold) == pytest.approx(
        [roc_auc_score(truth, scores), average_precision_score(truth, scores)], abs=0.04
    )
