"""The choice of a winner, against learning curves that are given by a formula."""

import itertools
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.gaussian_process import GaussianProcessRegressor, kernels

from orchestrator.search import pooling
from orchestrator.search.folds import FoldPlan
from orchestrator.search.halving import plan_search
from orchestrator.search.rungs import shared_fold_order
from orchestrator.study.methods import Method
from orchestrator.study.ranges import Range
from orchestrator.study.recipe_settings import checked_method
from tests.orchestrator.plans import samples_of, study_of

FOLDS = FoldPlan(samples_of(200), study_of(), 0)
RATES = {"lr": {"log": [1e-4, 1e-1]}}


def contest_of(curve, method, outer=0, **search):
    """`curve` gives a score from a candidate's settings, the epochs that it trained and the fold."""
    study = study_of(methods={"m": {"recipe": "contrastive", "epochs": 90, "batch_size": 32, **method}}, search=search)

    def judge(ask):
        values = {**study.methods["m"].settings, **ask.candidate.settings}
        return curve(values, max(1, round(ask.budget * values["epochs"])), ask.fold)

    plan = plan_search(study, FOLDS, "m", 1.0, outer)
    contest = plan.contest(study, judge)
    asks = [ask for asks in contest.rounds() for ask in asks]
    return contest, asks, plan


def pick(curve, method, **search):
    return contest_of(curve, method, **search)[0].winner.settings


@pytest.mark.parametrize("best", [8, 25, 70, 200])
def test_a_search_of_the_epochs_finds_the_best_length(best):
    def curve(values, epochs, fold):
        return 0.9 - 0.03 * math.log(epochs / best) ** 2

    method = {"epochs": {"log": [5, 200]}}
    assert best / 1.5 < pick(curve, method)["epochs"] < best * 1.5
    if best == 25:
        assert pick(curve, method, design="thirds")["epochs"] > 60, "or this test shows nothing"


@pytest.mark.parametrize("late", [{"symmetries": {"choice": ["none", "all"]}}, {"augment": {"choice": [False, True]}}])
@pytest.mark.parametrize("gain", [0.06, -0.06])
def test_a_setting_that_is_far_behind_early_is_judged_by_its_end(late, gain):
    def curve(values, epochs, fold):
        varied = values["augment"] or values["symmetries"] != "none"
        return 0.85 - 0.01 * math.log10(values["lr"] / 3e-3) ** 2 + varied * (gain - 0.25 * (1 - epochs / 90))

    [(name, searched)] = late.items()
    assert pick(curve, RATES | late)[name] == searched["choice"][gain > 0]
    assert pick(curve, RATES | late, design="thirds")[name] == searched["choice"][0]


def test_a_high_rate_that_starts_fast_and_ends_lower_loses():
    def curve(values, epochs, fold):
        ceiling = 0.4 - 0.08 * max(0, math.log10(values["lr"] / 1e-3))
        return 0.5 + ceiling * (1 - math.exp(-values["lr"] * epochs * 30))

    def final(design):
        return curve(pick(curve, RATES, design=design), 90, 0)

    best = max(curve({"lr": lr}, 90, 0) for lr in np.geomspace(1e-4, 1e-1, 100))
    assert final("screening") > best - 0.005 > final("thirds")


def test_no_candidate_is_dropped_before_sixteen_steps_or_half_of_its_training():
    method = {**RATES, "epochs": 12, "batch_size": {"choice": [16, 64, 128]}}
    _, asks, plan = contest_of(lambda *_: 0.7, method)
    assert 192 < len(plan.inner[0][0].train) <= 256
    stops = {ask.candidate.settings["batch_size"]: round(ask.budget * 12) for ask in asks if ask.budget < 1}
    assert stops == {16: 3, 64: 4, 128: 6}


@settings(derandomize=True, max_examples=15, deadline=None)
@given(seed=st.integers(0, 999), count=st.integers(1, 20), outer=st.sampled_from([0, 1, 4, None]), lost=st.booleans())
def test_a_winner_has_trained_in_full_on_every_fold_and_no_fit_is_asked_twice(seed, count, outer, lost):
    generator = np.random.default_rng(seed)

    def curve(values, epochs, fold):
        return math.nan if lost and generator.random() < 0.2 else generator.random()

    method = RATES | {"epochs": {"int": [1, 30]}, "augment": {"choice": [False, True]}}
    contest, asks, plan = contest_of(curve, method, outer, candidates=count)
    assert len(set(asks)) == len(asks) and len(contest.candidates) == count
    if contest.winner is None:
        assert all(one.diverged for one in contest.candidates)
    else:
        assert not contest.winner.diverged and set(contest.winner.by_fold[1]) == set(range(len(plan.inner)))
    assert lost or len(asks) < plan.fits


@pytest.mark.parametrize(("ranges", "count", "proposed"), [(4, 16, 4), (3, 16, 0), (4, 15, 0), (4, 32, 0)])
def test_optuna_proposes_only_where_the_candidates_cannot_cover_the_ranges(ranges, count, proposed):
    method = dict.fromkeys(["lr", "weight_decay", "temperature", "ce_weight"][:ranges], RATES["lr"])
    contest, *_ = contest_of(lambda values, *_: 0.9 - abs(values["lr"] - 0.01), method, candidates=count)
    assert sum(one.source == "tpe" for one in contest.candidates) == proposed and contest.winner


@pytest.mark.parametrize("folds", range(3, 12))
def test_outer_folds_pair_up_for_their_first_fit(folds):
    orders = [shared_fold_order(outer, folds) for outer in range(folds)]
    assert all(sorted(order) == list(range(folds - 1)) for order in orders)
    first = {frozenset([outer, order[0] + (order[0] >= outer)]) for outer, order in enumerate(orders)}
    assert len(first) == math.ceil(folds / 2)


def test_pooled_scores_are_those_of_scikit_learns_gaussian_process():
    places, samples = np.linspace(0, 1, 9), 70
    scores = 0.8 - 0.3 * (places - 0.6) ** 2 + np.random.default_rng(0).normal(0, 0.04, 9)
    seen = [pooling.Seen(number, 0, False, samples, score) for number, score in enumerate(scores)]
    ours = pooling.estimate({"x": Range("uniform", (0.0, 1.0))}, [{"x": x} for x in places], seen)

    smooth, means, likelihoods = pooling.SMOOTH_SHARE, [], []
    alike = smooth * kernels.RBF(pooling.REACH) + (1 - smooth) * kernels.RBF(1e-6)
    for noise, spread in itertools.product(pooling.NOISES, pooling.SPREADS):
        process = GaussianProcessRegressor(spread**2 * alike + 1.0, alpha=noise**2 / samples, optimizer=None)
        means.append(process.fit(places[:, None], scores - scores.mean()).predict(places[:, None]))
        likelihoods.append(math.exp(process.log_marginal_likelihood_value_))
    assert np.diff(ours.means) == pytest.approx(np.diff(np.average(means, axis=0, weights=likelihoods)), abs=1e-6)


def test_many_folds_are_merged_and_give_the_same_estimates(monkeypatch):
    places, generator = np.linspace(0, 1, 8), np.random.default_rng(0)
    ease, samples = generator.normal(0, 0.1, 12), generator.integers(10, 40, 12)
    seen = [
        pooling.Seen(number, fold, late, samples[fold], ease[fold] + generator.normal(0.8 - (x - 0.6) ** 2, 0.03))
        for number, x in enumerate(places)
        for late, folds in ((False, (3, 6, 12)[number % 3]), (True, 3 * (number > 5)))
        for fold in range(folds)
    ]
    monkeypatch.setattr(pooling, "NOISES", (0.15,))  # merging hides only how a candidate's scores scatter
    asked = {"x": Range("uniform", (0.0, 1.0))}, [{"x": x} for x in places], seen
    whole = pooling.estimate(*asked)
    monkeypatch.setattr(pooling, "MOST_SCORES", 10)
    assert len(pooling._merged(seen)) == 8 + 5 + 2 + 2
    assert np.diff(pooling.estimate(*asked).means) == pytest.approx(np.diff(whole.means), abs=1e-3)


@pytest.mark.parametrize(
    ("chosen", "searched"),
    [
        ({}, {"lr"}),
        ({"patch_epochs": 0}, set()),
        ({"finetune": "head-by-epochs"}, {"lr", "epochs"}),
        ({"finetune": {"choice": ["head", "all"]}}, {"lr", "epochs", "finetune"}),
    ],
)
def test_a_range_that_a_solved_head_ignores_is_not_searched(tmp_path, chosen, searched):
    written = Method.parse({"recipe": "curriculum", "epochs": {"int": [5, 50]}, **RATES, **chosen})
    assert set(checked_method(written, tmp_path).ranges) == searched


def test_epochs_that_a_solved_head_ignores_do_not_count_when_candidates_are_stopped_alike():
    method = {"recipe": "curriculum", "epochs": 25, "batch_size": 8, "patch_epochs": {"choice": [12, 20, 40]}}
    study, trained = study_of(methods={"m": method | RATES}), set()

    def judge(ask):
        if ask.budget < 1:
            trained.add(round(ask.budget * ask.candidate.settings["patch_epochs"]))
        return 0.5

    list(plan_search(study, FOLDS, "m", 1.0, 0).contest(study, judge).rounds())
    assert trained == {10}
