"""The search against played fits, whose scores are best at a learning rate of 1e-3."""

import math
import random
from collections import Counter

import pytest

from orchestrator.search.results import result_tables
from orchestrator.storage.records import FitStore
from tests.orchestrator.plans import played_result, schedule_of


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
def test_halving_promotes_the_best_third_and_no_finishing_order_matters(tmp_path):
    schedule, played = play(tmp_path / "in order")
    assert len({fit.key for fit in played}) == len(played)
    tables = result_tables(schedule, ["a", "b"])
    for _, rows in tables["search"].groupby("outer"):
        first, second, last = (rung for _, rung in rows.groupby("budget"))
        assert [(rung["budget"].iloc[0], len(rung)) for rung in (first, second, last)] == [
            (1 / 9, 16),
            (1 / 3, 6),
            (1, 2),
        ]
        assert Counter(first["source"]) == {"shared": 12, "tpe": 4}
        assert first.set_index("candidate")["score"][second["candidate"]].min() == first["score"].nlargest(6).min()
        assert rows[rows["chosen"]]["score"].tolist() == [last["score"].max()]
    assert all(3e-4 < search.winner.settings["lr"] < 3e-3 for search in schedule.searches)

    for again in (play(tmp_path / "shuffled", order=7)[0], schedule_of(tmp_path / "in order")):
        assert again.complete
        for name in ("predictions", "inner_predictions", "search"):
            assert result_tables(again, ["a", "b"])[name].equals(tables[name])


def test_a_candidate_that_diverges_in_one_fold_or_late_loses(tmp_path):
    def diverges(request):
        return 2e-4 < request.settings["lr"] < 5e-3 and request.budget == 1 and request.held_out[-1][0] == last_fold

    last_fold = schedule_of(tmp_path).searches[4].plan.refit.held_out["4"][0]
    schedule, _ = play(tmp_path, diverges=diverges, search={"candidates": 9})
    assert schedule.complete
    for search in schedule.searches:
        assert any(math.isnan(one.scores.get(1.0, 0)) for one in search.candidates)
        assert not 2e-4 < search.winner.settings["lr"] < 5e-3
