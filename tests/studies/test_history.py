"""An edited study, an upgrade or a refusal never costs a run folder its results."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import nestfold
from data_prep.errors import InputError
from orchestrator.execution import runner, versions
from orchestrator.storage.records import FitStore
from orchestrator.storage.run_state import RunState
from orchestrator.study.reading import write_study
from tests.cohorts import LINEAR_RECIPE, records, save_volume, table, write_volumes
from tests.in_process import LINEAR, command, contents, small_cohort, small_study, without_ray_or_figures

RESULTS = ("run.json", "predictions.csv", "folds.csv", "tables/summary.csv", "tables/results.docx", "report.html")
FASTER = {"linear": LINEAR, "faster": {**LINEAR, "lr": 0.1}}


@pytest.fixture(scope="module", autouse=True)
def quickly():
    with without_ray_or_figures():
        yield


@pytest.fixture(scope="module")
def finished(tmp_path_factory, quickly):
    folder = small_cohort(tmp_path_factory.mktemp("finished"))
    command("run", small_study(folder), "--out", folder / "run")
    return folder


@pytest.fixture
def run(finished, tmp_path):
    """A copy, so the study's files have moved too."""
    return shutil.copytree(finished, tmp_path / "moved") / "run"


def results(folder):
    return {name: (folder / name).read_bytes() for name in RESULTS}


def seen(run):
    return json.loads((run / "run.json").read_text())["versions_seen"]


def again(verb, run, **edits):
    return command(verb, small_study(run.parent, **edits), "--out", run)


def test_an_edited_study_reuses_its_fits_keeps_the_earlier_results_and_is_counted(run, tmp_path):
    before, fits = results(run), records(run)
    assert "history/1" in again("run", run, methods=FASTER)
    assert results(run / "history/1") == before and fits.items() < records(run).items() and seen(run) == 2
    page = (run / "report.html").read_text()
    assert "2 versions of th" in page and "tested once" not in page
    command("finalize", run, "--method", "faster", "--outer", 0, "--out", tmp_path / "model")
    assert "2 versions of th" in (tmp_path / "model/model_card.md").read_text()

    inside = nestfold.open_run(run).comparisons
    across = nestfold.compare(run, run / "history/1", tmp_path / "out").set_index("method_a")
    pd.testing.assert_frame_equal(
        across.loc["faster"].reset_index().drop(columns="p_holm"), inside.drop(columns="p_holm"), check_dtype=False
    )
    assert (across.loc["linear", "difference"] == 0).all()
    assert len(pd.read_csv(tmp_path / "out/tables/comparisons.csv")) == len(across)
    assert f"{inside['difference'][0]:.3f}" in command("compare", run, run / "history/1")

    earlier = contents(run / "history/1")
    assert list(nestfold.open_run(run / "history/1").summary["method"].unique()) == ["linear"]
    with pytest.raises(InputError, match="earlier version"):
        command("prepare", run.parent / "study.yaml", "--out", run / "history/1")
    (run.parent / "own.py").unlink()
    command("prepare", run / "history/1/study.yaml", "--out", run)
    assert (run / "predictions.csv").read_bytes() == before["predictions.csv"] and seen(run) == 2
    assert contents(run / "history/1") == earlier and (run / "history/2/report.html").read_text() == page


def test_moving_a_study_or_resources_makes_no_new_version(run):
    report = (run / "report.html").read_bytes()
    again("prepare", run, resources={"cpus_per_fit": 2})
    assert not (run / "history").exists() and seen(run) == 1 and (run / "report.html").read_bytes() == report
    before = contents(run)
    again("prepare", run, resources={"cpus_per_fit": 2})
    assert contents(run) == before


def test_a_version_counts_once_its_scores_could_be_seen_and_not_before(run, monkeypatch):
    again("prepare", run, seed=1)
    again("prepare", run, seed=2)
    assert seen(run) == 2 and [folder.name for folder in (run / "history").iterdir()] == ["1"]

    keep = FitStore.keep

    def killed_after_one_fit(seed):
        def second_is_killed(*arguments):
            monkeypatch.setattr(FitStore, "keep", lambda *_: 1 / 0)
            keep(*arguments)

        monkeypatch.setattr(FitStore, "keep", second_is_killed)
        with pytest.raises(ZeroDivisionError):
            again("run", run, seed=seed)

    killed_after_one_fit(seed=2)
    killed_after_one_fit(seed=3)
    assert seen(run) == 2, "no report was written of seed 2"
    command("report", run)
    again("prepare", run, seed=3)  # which clears that report
    shutil.rmtree(run / "history")
    again("prepare", run, seed=4)
    assert seen(run) == 3


def test_an_edit_to_the_report_alone_is_kept_and_not_counted(run):
    before = results(run)
    again("prepare", run, note="Another note.")
    assert results(run / "history/1") == before and seen(run) == 1 and nestfold.open_run(run).complete


@pytest.mark.parametrize("fault", ["copies", "recipe"])
def test_a_study_that_is_refused_after_preparation_leaves_the_results_whole(run, fault):
    def visible():
        return {name: content for name, content in contents(run).items() if ".nestfold/" not in name}

    before, edits = visible(), {"data": {"size": 10}}
    if fault == "copies":
        shutil.copy(run.parent / "s0_000l.nii", run.parent / "s0_005l.nii")
    else:
        edits["methods"] = {"flat": {"recipe": "curriculum", "pretrained": False}}
    with pytest.raises(InputError, match=r"same pixels|methods\.flat"):
        again("prepare", run, **edits)
    assert visible() == before


def test_edited_pixels_replace_the_samples_and_keep_the_results(run):
    before, pixels = results(run), (run / "prepared/pixels.npy").read_bytes()
    save_volume(run.parent / "s0_000l.nii", np.random.default_rng(9).normal(size=(8, 8, 8)))
    again("prepare", run)
    assert results(run / "history/1") == before and table(run, "predictions").empty
    assert (run / "prepared/pixels.npy").read_bytes() != pixels and not list(run.rglob("pending"))


@pytest.mark.parametrize("changed", ["torch", "timm", "nestfold's training code"])
def test_after_an_upgrade_a_finished_study_stands_and_an_extended_one_reuses_no_fit(run, monkeypatch, changed):
    upgraded = versions.deciding_code()
    assert changed in upgraded
    monkeypatch.setattr(runner, "deciding_code", lambda: upgraded | {changed: "99"})
    before, keys = results(run), set(table(run, "fits")["key"])
    assert f"results stay those of {changed}" in again("prepare", run)
    assert set(table(run, "fits")["key"]) == keys and not (run / "history").exists()
    assert "none is reused" in again("prepare", run, methods=FASTER)
    assert table(run, "fits").empty and (run / "history/1/report.html").read_bytes() == before["report.html"]
    assert {name[:-4] for name in records(run)} == keys


def test_an_edited_module_of_a_recipe_is_another_version(run):
    (run.parent / "own.py").write_text("from layers import linear")
    (run.parent / "layers.py").write_text(LINEAR_RECIPE)
    again("run", run)
    (run.parent / "layers.py").write_text(LINEAR_RECIPE.replace("AvgPool", "MaxPool"))
    again("prepare", run)
    assert table(run, "fits").empty and seen(run) == 3


def test_a_damaged_record_is_written_again_and_its_bytes_are_kept(run):
    before = results(run)
    for name in ("run.json", "predictions.csv", "prepared/pixels.npy"):
        (run / name).write_bytes(b"cut")
    again("prepare", run)
    assert (run / "predictions.csv").read_bytes() == before["predictions.csv"] and nestfold.open_run(run).complete
    assert [file.read_bytes() for file in run.rglob("*.changed-*")] == [b"cut"] * 3


@pytest.mark.parametrize("loss", [Path.unlink, lambda file: file.write_text("")])
def test_the_count_of_versions_outlives_run_json(run, loss):
    again("prepare", run, seed=1)
    loss(run / "run.json")
    again("prepare", run, seed=1)
    assert seen(run) == 2


def test_a_report_is_kept_when_only_the_grouping_of_copies_changes(run):
    before = results(run)
    again("prepare", run, data={"near_copies": "ignore"})
    assert results(run / "history/1") == before


def test_a_copy_without_hidden_files_goes_on_and_still_guards_an_edited_draft(run):
    copy = shutil.copytree(run, run.with_name("copy"), ignore=shutil.ignore_patterns(".*"))
    before = results(copy)
    command("report", copy)
    (copy / "tables/results.docx").write_text("my paper")
    with pytest.raises(InputError, match=r"edited since.*\n  tables/results.docx$"):
        again("prepare", copy, seed=1)
    (copy / "tables/results.docx").write_bytes(before["tables/results.docx"])
    again("prepare", copy, seed=1)
    assert results(copy / "history/1") == before and not (copy / "report.html").exists() and seen(copy) == 2


def test_git_ignores_a_run_folder_that_the_user_made_but_none_that_holds_their_files(run):
    (empty := run.with_name("empty")).mkdir()
    for out in (empty, run.parent):
        command("prepare", run.parent / "study.yaml", "--out", out)
    assert (empty / ".gitignore").read_text() == "*\n" and not (run.parent / ".gitignore").exists()


def test_an_edited_draft_is_never_replaced_and_stops_no_reader(run, tmp_path):
    (run / "tables/results.docx").write_text("my paper")
    for verb in (["report", run], ["prepare", small_study(run.parent, seed=1), "--out", run]):
        with pytest.raises(InputError, match=r"edited since.*\n  tables/results.docx$"):
            command(*verb)
    (run / "audit.csv").write_text("my notes")
    assert len(nestfold.open_run(run).summary)
    command("finalize", run, "--outer", 0, "--out", tmp_path / "model")
    assert (run / "tables/results.docx").read_text() == "my paper"


def test_a_released_report_is_kept_when_this_release_computes_it_otherwise(tmp_path):
    released = Path(__file__).parents[1] / "formats/1/own_recipe/run"
    run = shutil.copytree(released, tmp_path / "run")
    command("report", run)
    assert "their table is missing" in (run / "report.html").read_text()
    assert contents(run / "history/report-1/tables") == contents(released / "tables")
    assert [file.name for file in run.glob("*nestfold-report.json")] == ["nestfold-report.json"]


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("folds.csv", "s0_000l", "other", r"different cases: 2 sample\(s\) \(other, s0_000l\)"),
        ("folds.csv", "s0_000l,000,ill", "s0_000l,000,well", r"different labels: 1 sample\(s\) \(s0_000l\)"),
        ("folds.csv", "s0_000l,000", "s0_000l,001", "different patients"),
        ("folds.csv", ",well,0,", ",well,1,", "different folds"),
        ("run.json", '"positive": "ill"', '"positive": "well"', "detect different classes"),
        ("run.json", '"complete": true', '"complete": false', "is unfinished"),
        ("run.json", '"label_fractions": [\n   1.0', '"label_fractions": [0.5', "label fractions"),
        ("predictions.csv", "s0_000l", "other", "lacks or repeats rows"),
    ],
)
def test_runs_that_cannot_be_paired_are_refused_by_cause(finished, run, file, old, new, message):
    (run / file).write_text((run / file).read_text().replace(old, new))
    with pytest.raises(InputError, match=message):
        nestfold.compare(finished / "run", run)


def test_a_released_run_stands_when_run_as_it_was_and_is_kept_when_a_default_has_changed(tmp_path):
    released = Path(__file__).parents[1] / "formats/1/run"
    run, state = shutil.copytree(released, tmp_path / "run"), RunState.read(released)
    write_volumes(tmp_path, patients=table(run, "folds")["patient"].nunique())
    sections = state.study.model_dump(mode="json", exclude_none=True)
    sections["data"] |= {"manifest": "manifest.csv", "cache": "cache"}
    write_study(sections, tmp_path / "study.yaml")
    assert "results stay those of an earlier release" in command("prepare", tmp_path / "study.yaml", "--out", run)
    assert nestfold.open_run(run).complete and seen(run) == 1 and not (run / "history").exists()
    assert table(run, "outer_fits")["key"].equals(table(released, "outer_fits")["key"])

    del sections["data"]["intensity"]
    write_study(sections, tmp_path / "study.yaml")
    command("prepare", tmp_path / "study.yaml", "--out", run)
    assert contents(run / "history/1/tables") == contents(released / "tables") and seen(run) == 2
    assert records(run).keys() == records(released).keys()
