"""An ensemble's weights, on simulated members whose best combination is known."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import softmax
from scipy.stats import norm

from orchestrator.evaluation.statistics.metrics import score
from orchestrator.evaluation.statistics.stacking import blend, cross_blended, fit_blend, without_leans
from orchestrator.search.ensembles import fit_ensemble
from tests.orchestrator.evaluation.members import COMPLEMENTARY, DUPLICATED, STRONG_AND_WEAK, USELESS, simulated


def mean_gain(members, patients, classes):
    generator, scores = np.random.default_rng(0), []
    labels, tested, _ = simulated(generator, members, 500, classes)
    best = max(score("auroc", labels, one, None) for one in tested)
    for _ in range(12):
        terms = fit_blend(*simulated(generator, members, patients, classes), "auroc")
        scores.append(score("auroc", labels, blend(terms, tested), None))
    return np.mean(scores) - best


@pytest.mark.parametrize("members", [USELESS, STRONG_AND_WEAK, DUPLICATED])
@pytest.mark.parametrize(("patients", "classes", "noise"), [(48, 2, 0.015), (48, 3, 0.015), (800, 2, 0.003)])
def test_it_scores_as_its_best_member_or_better(members, patients, classes, noise):
    assert mean_gain(members, patients, classes) > -noise


def test_independent_members_on_any_scale_add_up_as_theory_says():
    generator = np.random.default_rng(0)
    terms = fit_blend(*simulated(generator, COMPLEMENTARY, 400), "auroc")
    labels, tested, _ = simulated(generator, COMPLEMENTARY, 20_000)
    ideal = norm.cdf(np.linalg.norm([separation for separation, _, _ in COMPLEMENTARY]) / 2**0.5)
    assert score("auroc", labels, blend(terms, tested), 0) == pytest.approx(ideal, abs=0.008)


@pytest.mark.parametrize("classes", [2, 4])
def test_a_members_lean_to_a_class_changes_nothing_and_the_classes_shares_come_back(classes):
    labels, members, folds = simulated(np.random.default_rng(0), COMPLEMENTARY, 400, classes)
    leaning = softmax(np.log(members) + np.arange(classes), axis=2)
    plain, found = (blend(fit_blend(labels, one, folds, "auroc"), one) for one in (members, leaning))
    assert found == pytest.approx(plain, abs=1e-4)
    assert found.mean(axis=0) == pytest.approx(np.bincount(labels) / 400, abs=0.01)
    balanced = blend(fit_blend(labels, members, folds, "balanced_accuracy"), members)
    assert (balanced.argmax(1) == 0).sum() > (plain.argmax(1) == 0).sum()


def test_a_timid_average_whose_inner_models_lean_costs_no_accuracy():
    def search(probabilities, averaged):
        parts = [(str(fold), np.flatnonzero(folds == fold), probabilities[folds == fold]) for fold in range(4)]
        return SimpleNamespace(winner=1, inner_predictions=lambda _: parts, plan=SimpleNamespace(averaged=averaged))

    generator, members = np.random.default_rng(0), [(1.8, 0, 1.3), (0.9, 0, 0.03)]
    labels, (good, timid), folds = simulated(generator, members, 240)
    leaning = softmax(np.log(timid) + np.outer([-1, 1, 0.5, -0.5], [0, 1])[folds], axis=1)
    found = fit_ensemble({"a": search(good, False), "b": search(leaning, True)}, labels, np.arange(240), "auroc")
    truth, tested, _ = simulated(generator, members, 2000)
    assert score("accuracy", truth, blend(list(found.terms.values()), tested), 0) > score(
        "accuracy", truth, tested[0], 0
    )
    assert np.mean([score("accuracy", labels[rows], own, 0) for _, rows, own in found.inner]) > 0.8


def test_a_fold_with_more_of_one_class_is_not_taken_to_lean():
    labels, folds = np.array([0, 0, 0, 1, 0, 1, 1, 1]), np.arange(8) // 4
    member = softmax(3 * np.eye(2)[labels], axis=1)
    assert without_leans(labels, member, folds) == pytest.approx(member)


def test_its_own_inner_predictions_of_useless_members_are_not_flattered():
    generator, scores = np.random.default_rng(0), []
    for _ in range(12):
        labels, members, folds = simulated(generator, [(0, 0, 1)] * 12, 80)
        own = cross_blended(labels, members, folds, folds, "auroc")
        refitted = blend(fit_blend(labels, members, folds, "auroc"), members)
        scores.append([score("auroc", labels, one, 0) for one in (own, refitted)])
    honest, flattered = np.mean(scores, axis=0)
    assert honest < 0.55 < 0.62 < flattered


@given(st.integers(0, 99), st.integers(1, 12), st.integers(2, 4), st.sampled_from([0, 1e-9, 1, 1e4]))
@settings(max_examples=30)
def test_any_predictions_give_probabilities_and_weights_that_sum_to_one(seed, samples, classes, scale):
    """Also of one sample, with a class absent, and from members that are constant or certain."""
    generator = np.random.default_rng(seed)
    members = softmax(scale * generator.normal(size=(3, samples, classes)), axis=2).astype(np.float32)
    terms = fit_blend(generator.integers(classes, size=samples), members, np.arange(samples) % 2, "auroc")
    weights = [term.weight for term in terms]
    assert min(weights) >= 0 and sum(weights) == pytest.approx(1) and min(term.factor for term in terms) >= 0
    assert blend(terms, members).sum(axis=1) == pytest.approx(1)
    assert np.array_equal(blend(terms, members[:, :1]), blend(terms, members)[:1])
