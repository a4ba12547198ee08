"""The search against played fits, whose scores are best at a learning rate of 1e-3."""

import math
import random
from collections import Counter

import pytest

from orchestrator.search.results import result_tables
from orchestrator.storage.records import FitStore
from tests.orchestrator.plans import played_result, samples_of, schedule_of


def play(folder, order=0, diverges=lambda request: False, **sections):
    schedule, generator, running, played = schedule_of(folder, **sections), random.Random(order), [], []
    while not schedule.over:
        while len(running) <= order and schedule.peek():
            running.append(schedule.take())
        fit = running.pop(generator.randrange(len(running)))
        result = None if diverges(fit.request) else played_result(schedule, fit)
        FitStore(folder).keep(fit.key, result, 1.0)
        assert schedule.collect(fit)
        played.append(fit)
    return schedule, played


def test_shared_folds_halve_the_inner_fits(tmp_path):
    methods = {"m": {"recipe": "contrastive", "lr": {"choice": [1e-5, 1e-4, 1e-3]}}}
    for inner, fits in (("shared", 10), (5, 25)):
        sections = {"methods": methods, "search": {"halving": False}, "folds": {"inner": inner}}
        schedule, played = play(tmp_path / str(inner), **sections)
        assert Counter(fit.request.keep_model for fit in played) == {False: 3 * fits, True: 5}
        assert {search.winner.settings["lr"] for search in schedule.searches} == {1e-3}


@pytest.mark.slow
def test_outer_folds_share_their_screening_and_no_finishing_order_matters(tmp_path):
    samples = samples_of(200)
    schedule, played = play(tmp_path / "in order", samples=samples)
    assert len({fit.key for fit in played}) == len(played)
    assert Counter(fit.request.settings["lr"] for fit in played).most_common()[-1][1] == 3, "for five outer folds"
    tables = result_tables(schedule, ["a", "b"])
    for _, rows in tables["search"].groupby("outer"):
        assert (rows["budget"] < 1).sum() == 16 and 2 <= (rows["budget"] == 1).sum() <= 3
        assert rows[rows["chosen"]]["inner_folds"].tolist() == [4]
        assert set(rows[~rows["chosen"] & (rows["budget"] == 1)]["inner_folds"]) == {1}
    assert all(3e-4 < search.winner.settings["lr"] < 3e-3 for search in schedule.searches)

    for again in (play(tmp_path / "shuffled", 7, samples=samples)[0], schedule_of(tmp_path / "in order", samples)):
        assert again.complete
        for name in ("predictions", "inner_predictions", "search"):
            assert result_tables(again, ["a", "b"])[name].equals(tables[name])


@pytest.mark.parametrize("design", ["screening", "thirds"])
def test_a_candidate_that_diverges_in_one_fold_or_late_loses(tmp_path, design):
    def diverges(request):
        return 2e-4 < request.settings["lr"] < 5e-3 and request.budget == 1 and request.held_out[-1][0] == last_fold

    last_fold = schedule_of(tmp_path).searches[4].plan.refit.held_out["4"][0]
    schedule, _ = play(tmp_path, diverges=diverges, search={"candidates": 9, "design": design})
    assert schedule.complete
    for search in schedule.searches:
        assert any(math.isnan(one.scores.get(1.0, 0)) for one in search.candidates)
        assert not 2e-4 < search.winner.settings["lr"] < 5e-3
