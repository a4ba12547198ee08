"""Played fits' traces, read back by TensorBoard's own reader and from inner_curves.csv."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import log_loss, roc_auc_score
from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader

from orchestrator.search import tensorboard
from orchestrator.search.results import result_tables
from orchestrator.search.tensorboard import Board
from tests.orchestrator.plans import played_result, schedule_of
from trainables.contract.trace import Trace

STUDY = {
    "methods": {"../a net": {"recipe": "contrastive", "lr": {"choice": [1e-5, 1e-3]}}},
    "folds": {"outer": 3, "repeats": 2},
    "search": {"halving": False},
}


def trace_of(schedule, fit, epochs=4):
    logs = np.log(played_result(schedule, fit).probabilities)
    return Trace(1 / np.arange(1, epochs + 1), np.array([2, 4][: epochs // 2]), np.array([-logs, logs][: epochs // 2]))


def finish(schedule):
    while schedule.peek():
        fit = schedule.take()
        trace = trace_of(schedule, fit) if fit.request.watched else None
        schedule.store.keep(fit.key, replace(played_result(schedule, fit), trace=trace), 1.0)
        schedule.collect(fit)


def shown(run):
    points = {}
    for file in (run / "tensorboard").rglob("*tfevents*"):
        for event in LegacyEventFileLoader(str(file)).Load():
            for value in event.summary.value:
                points.setdefault((file.parent.name, value.tag), []).append((event.step, value.simple_value))
    return points


def test_a_running_fit_shows_and_neither_its_end_nor_a_resume_repeats_a_point(tmp_path):
    schedule = schedule_of(tmp_path, **STUDY)
    board, running = Board(tmp_path, schedule), schedule.peek()
    schedule.store.save(running.key, trace_of(schedule, running, epochs=3).to_bytes())
    board.update()
    steps = sorted([step for step, _ in points] for points in shown(tmp_path).values())
    assert steps == [[1, 2, 3]] * 2 + [[2]] * 4  # for each of the two outer folds that share it

    finish(schedule)
    board.update(now=True)
    points = shown(tmp_path)
    assert {run for run, _ in points} == {"lr=0.001,budget=1", "lr=1e-05,budget=1"} and len(points) == 2 * 6 * 3
    assert {tuple(step for step, _ in own) for own in points.values()} == {(1, 2, 3, 4), (2, 4)}
    [method] = (tmp_path / "tensorboard").iterdir()
    assert method.name.startswith("1-a-net-")

    (notes := method / "notes.txt").write_text("mine")
    Board(tmp_path, schedule_of(tmp_path, **STUDY)).update()
    assert shown(tmp_path) == points and notes.exists()

    tables = result_tables(schedule, ["a", "b"])
    curves, inner = tables["inner_curves"], tables["inner_predictions"]
    assert len(curves) == 2 * 6 * 2
    for (outer, fold), own in inner.query("repeat == 0").groupby(["outer", "inner"]):
        early, last = curves.query("repeat == 0 and outer == @outer and inner == @fold").itertuples()
        auroc = roc_auc_score(own["label"] == "a", own["p_a"])
        assert (early.score, last.score, last.loss) == pytest.approx((1 - auroc, auroc, 1 / 4))
        assert last.held_out_loss == pytest.approx(log_loss(own["label"] == "a", own["p_a"]), rel=1e-5)
        charted = points["lr=0.001,budget=1", f"held-out auroc/outer {outer}, inner {fold}"]
        assert charted[-1] == (4, pytest.approx(auroc))


def test_a_fit_that_one_outer_fold_asked_for_is_not_scored_on_that_fold(tmp_path):
    schedule = schedule_of(tmp_path, **STUDY | {"folds": {"outer": 3}})
    finish(schedule)
    for search in schedule.searches[1:]:
        search.asked.clear()
    Board(tmp_path, schedule).update()
    assert {tag.partition("/")[2] for _, tag in shown(tmp_path)} == {"outer 0, inner 1", "outer 0, inner 2"}


def test_a_method_has_only_so_many_files(tmp_path, monkeypatch):
    monkeypatch.setattr(tensorboard, "MOST_RUNS", 1)
    finish(schedule := schedule_of(tmp_path, **STUDY | {"folds": {"outer": 3}}))
    Board(tmp_path, schedule).update()
    assert len(list(tmp_path.rglob("*tfevents*"))) == 1
