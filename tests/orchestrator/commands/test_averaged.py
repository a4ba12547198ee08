"""A study that tests the average of its inner models, from its file to saved models."""

import pandas as pd
import pytest

import nestfold
from orchestrator.search.folds import plan_folds
from orchestrator.search.halving import plan_search
from orchestrator.search.spent_snapshots import spent_snapshots
from tests.in_process import command, small_cohort, small_study, without_ray_or_figures
from tests.orchestrator.plans import SAMPLES, played_result, schedule_of, study_of
from tests.orchestrator.search.test_halving import play
from trainables.contract.request import snapshot_prefix

FIXED = {"m": {"recipe": "contrastive"}}


@pytest.mark.parametrize(
    ("sections", "averaged"),
    [
        ({}, True),
        ({"methods": FIXED}, True),
        ({"folds": {"outer": 3, "inner": 3}}, True),
        ({"folds": {"outer": 3}}, False),
        ({"folds": {"refit": True}}, False),
        ({"folds": {"refit": False}}, False),
        ({"folds": {"split": "6:2:2"}}, False),
        ({"methods": FIXED, "search": {"validate_fixed": False}}, False),
    ],
)
def test_tested_and_final_models_are_averages_where_there_are_three_inner_folds(sections, averaged):
    [folds] = plan_folds(SAMPLES, study := study_of(**sections))
    assert [plan_search(study, folds, "m", 1.0, outer).averaged for outer in (0, None)] == [averaged] * 2


@pytest.mark.parametrize("inner", ["shared", 3])
def test_an_average_predicts_its_whole_test_fold_from_models_that_saw_none_of_its_patients(tmp_path, inner):
    fixed = {"m": {"recipe": "contrastive", "lr": 1e-3}}
    schedule, played = play(tmp_path, methods=fixed, folds={"outer": 4, "inner": inner}, label_fractions=[0.6])
    snapshotted = {fit.request.lineage for fit in played if fit.request.trained_again}
    [folds] = plan_folds(SAMPLES, schedule.maker.study)
    for search in schedule.searches:
        [tested], parts = search.refit.request.held_out, search.refit.request.parts
        assert set(tested) == set(SAMPLES.index[folds.fold == search.plan.outer])
        assert len(parts) == 3 and {part.lineage for part in parts} <= snapshotted
        for part in parts:
            assert set(SAMPLES["patient"][part.train]).isdisjoint(SAMPLES["patient"][tested])
            assert (folds.min_fraction[part.train] <= 0.6).all()


def test_a_fractions_snapshots_go_when_it_has_its_models_and_not_before(tmp_path):
    fixed = {"m": {"recipe": "contrastive", "lr": 1e-3}}
    schedule, kept = schedule_of(tmp_path, methods=fixed, folds={"outer": 4}, label_fractions=[0.5, 1]), []
    while schedule.peek():
        fit = schedule.take()
        if fit.request.trained_again:
            schedule.store.save(snapshot_prefix(fit.request.lineage) + "0" * 40, b"state")
        assert all(schedule.store.load(snapshot_prefix(part.lineage) + "0" * 40) for part in fit.request.parts)
        schedule.store.keep(fit.key, played_result(schedule, fit), 1.0)
        schedule.collect(fit)
        schedule.store.trim_snapshots(spent_snapshots(schedule))
        kept.append(len(list(tmp_path.glob("snapshots/*"))))
    assert max(kept) == 6 and kept.count(0) == 2


@pytest.mark.slow
def test_the_saved_outer_model_is_the_tested_average_and_each_inner_model_is_stored_once(tmp_path):
    sections = {"folds": {"outer": 4}, "search": {}, "label_fractions": [0.7, 1.0]}
    study, run = small_study(small_cohort(tmp_path), **sections), tmp_path / "run"
    with without_ray_or_figures():
        command("run", study, "--out", run)
        assert len(list(run.glob("fits/*.safetensors"))) == 6  # pairs of folds, at the largest fraction
        command("finalize", run, "--outer", 2, "--out", tmp_path / "model")
        command("finalize", run, "--out", tmp_path / "final")
    tested = pd.read_csv(run / "predictions.csv")
    assert tested.groupby("fraction").size().tolist() == [24, 24]
    assert set(pd.read_csv(run / "outer_fits.csv").query("fraction == 1")["models"]) == {3}
    assert "no refit: the predictions of the" in (run / "report.html").read_text()
    assert "of 3 networks" in (tmp_path / "model/model_card.md").read_text()
    assert "of 4 networks" in (tmp_path / "final/model_card.md").read_text()

    pd.read_csv(tmp_path / "manifest.csv")[["path"]].to_csv(tmp_path / "new.csv", index=False)
    found = nestfold.predict(tmp_path / "model", tmp_path / "new.csv", tmp_path / "out", recipe=tmp_path / "own.py")
    expected = tested.query("outer == 2 and fraction == 1")
    assert found.set_index("sample")["p_ill"][expected["sample"]].tolist() == pytest.approx(expected["p_ill"].tolist())
