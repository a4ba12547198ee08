"""A run folder and a model do everything after a move, with the user's own files gone."""

import json
import shutil
import tempfile

import pandas as pd
import pytest
import safetensors.torch
import torch
from sklearn.metrics import roc_auc_score

import nestfold
from data_prep.errors import InputError
from orchestrator.commands import check
from orchestrator.observer import Observer
from tests.cohorts import table, write_volumes
from tests.in_process import command, contents, small_cohort, small_study, without_ray_or_figures

RECIPE = """\
from pathlib import Path
from safetensors.torch import load_file
from lab.layers import layers

def net(classes, pretrained_file, weights: str | None = None, plan: str = "", logs: str = ""):
    network = layers(int(Path(plan).read_text()) if plan else 2, classes)
    if pretrained_file:
        network[-1].load_state_dict(load_file(pretrained_file))
    return network
"""
LAYERS = """\
from torch import nn

def layers(edge, classes):
    return nn.Sequential(nn.AdaptiveAvgPool3d(edge), nn.Flatten(), nn.Linear(edge**3, classes))
"""


def study_with_files(home, **settings):
    (small_cohort(home) / "lab").mkdir()
    for name, text in {"own.py": RECIPE, "lab/layers.py": LAYERS, "plan.txt": "2"}.items():
        (home / name).write_text(text)
    safetensors.torch.save_file({"weight": torch.zeros(2, 8), "bias": torch.zeros(2)}, home / "start.safetensors")
    cases = pd.read_csv(home / "manifest.csv")
    readers = {"sample": cases["path"].str.removesuffix(".nii"), "reader": "R1", "answer": cases["label"]}
    pd.DataFrame(readers).to_csv(home / "readers.csv", index=False)
    method = {"recipe": "own.py:net", "epochs": 2, "lr": 0.05, "weights": "start.safetensors", **settings}
    return small_study(home, report={"readers": "readers.csv"}, methods={"net": method})


@pytest.fixture(scope="module")
def moved(tmp_path_factory):
    """On Ray: the run folder and its final model. The model was trained after the move."""
    folder = tmp_path_factory.mktemp("whole")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RAY_worker_niceness", "0")
        nestfold.run(study_with_files(folder / "Dr Ada"), folder / "Dr Ada/run", workers=1)
        (folder / "Dr Ada/run").rename(folder / "run")
        shutil.rmtree(folder / "Dr Ada")
        nestfold.finalize(folder / "run", folder / "saved", workers=1)
    (folder / "saved").rename(folder / "model")
    write_volumes(folder / "new", patients=24, seed=1)
    return folder


@pytest.fixture(autouse=True)
def quickly():
    with without_ray_or_figures():
        yield


def predicted(moved, source, out, **options):
    return nestfold.predict(moved / "model", source, out, recipe=moved / "model/own.py", **options)


def test_a_moved_run_reports_its_readers_again(moved, tmp_path):
    run = shutil.copytree(moved / "run", tmp_path / "run")
    shutil.rmtree(run / "tables")
    command("report", run)
    assert (run / "tables/readers.csv").read_bytes() == (moved / "run/tables/readers.csv").read_bytes()


def test_a_model_holds_its_modules_and_neither_it_nor_the_report_holds_a_path(moved):
    model = contents(moved / "model")
    assert model["lab/layers.py"] == LAYERS.encode() and json.loads(model["model.json"])["format_version"] == 2
    shared = [*model.values(), (moved / "run/report.html").read_bytes(), *contents(moved / "run/tables").values()]
    assert not any(b"Dr Ada" in content or bytes(moved) in content for content in shared)


def test_an_outer_model_of_a_moved_run_gives_its_folds_predictions(moved, tmp_path):
    command("finalize", moved / "run", "--outer", 0, "--out", tmp_path / "model")
    found = predicted(tmp_path, write_volumes(tmp_path / "scans", patients=12).parent, tmp_path / "out")
    expected = table(moved / "run", "predictions").query("outer == '0'").set_index("sample")["p_ill"].astype(float)
    assert found.set_index("sample")["p_ill"][expected.index].tolist() == pytest.approx(expected.tolist(), abs=1e-6)


def test_a_model_whose_module_was_edited_is_refused(moved, tmp_path):
    (shutil.copytree(moved / "model", tmp_path / "model") / "lab/layers.py").write_text(LAYERS + "\n")
    with pytest.raises(InputError, match=r"modules .* differ .*: lab/layers.py"):
        predicted(tmp_path, moved / "new", tmp_path / "out")


def test_a_scan_and_a_folder_are_predicted_as_a_manifest_is_and_a_validation_has_subgroups_and_readers(moved, tmp_path):
    new = shutil.copytree(moved / "new", tmp_path / "new")
    cases = pd.read_csv(new / "manifest.csv", dtype=str)
    cases = cases.assign(sample=cases["path"].str.removesuffix(".nii"), site=["north"] * 24 + ["south"] * 24)
    cases.to_csv(new / "manifest.csv", index=False)
    cases.assign(reader="R1", answer=cases["label"]).drop(columns="label").to_csv(new / "readers.csv", index=False)
    asked = {"subgroups": ["site"], "readers": new / "readers.csv"}
    listed = predicted(moved, new / "manifest.csv", tmp_path / "out", **asked)
    subgroups = pd.read_csv(tmp_path / "out/tables/subgroups.csv").query("metric == 'auroc'")
    north = roc_auc_score(listed["label"][:24] == "ill", listed["p_ill"][:24])
    assert subgroups[subgroups.eq("north").any(axis=1)]["estimate"].iloc[0] == pytest.approx(north)
    assert "R1" in (tmp_path / "out/tables/readers.csv").read_text()

    for _ in range(2):  # the second time, the folder holds the first time's heat maps
        assert predicted(moved, new, new / "out", gradcam=True)["p_ill"].equals(listed["p_ill"])
    alone = predicted(moved, new / "s1_000r.nii", tmp_path / "out")
    assert alone["sample"].tolist() == ["s1_000r"] and alone["p_ill"][0] == pytest.approx(listed["p_ill"][1])
    assert not (tmp_path / "out/report.html").exists() and not (tmp_path / "out/.nestfold/cache").exists()

    (tmp_path / "empty").mkdir()
    for source, options, message in [(new, asked, "for a validation"), (tmp_path / "empty", {}, "holds no DICOM")]:
        with pytest.raises(InputError, match=message):
            predicted(moved, source, tmp_path / "refused", **options)
    assert not (tmp_path / "refused").exists()


def test_weights_count_by_their_content_and_not_by_their_place(moved, tmp_path):
    study, run = study_with_files(tmp_path / "home"), shutil.copytree(moved / "run", tmp_path / "run")
    command("prepare", study, "--out", run)
    assert nestfold.open_run(run).complete and not (run / "history").exists()
    safetensors.torch.save_file({"weight": torch.ones(2, 8), "bias": torch.ones(2)}, study.parent / "start.safetensors")
    command("prepare", study, "--out", run)
    assert table(run, "fits").empty


def test_a_file_that_another_setting_names_counts_by_its_content_and_a_model_gets_the_one_that_ran(tmp_path):
    plan, run = tmp_path / "home/plan.yaml", tmp_path / "run"
    study = study_with_files(plan.parent, plan=str(plan))
    plan.write_text("2")
    command("run", study, "--out", run)
    plan.write_text("3")
    command("finalize", run, "--outer", 0, "--out", tmp_path / "model")
    assert (tmp_path / "model/setting-1-plan.yaml").read_text() == "2"
    command("prepare", study, "--out", run)
    assert table(run, "fits").empty and json.loads((run / "run.json").read_text())["versions_seen"] == 2


def test_no_setting_puts_a_path_into_a_model_or_a_report_and_the_model_still_predicts(moved, tmp_path):
    home = tmp_path / "Dr Ada"
    study = study_with_files(home, plan=str(home / "plan.txt"), logs=f"file:{home}/logs")
    command("run", study, "--out", tmp_path / "run")
    command("finalize", tmp_path / "run", "--outer", 0, "--out", tmp_path / "model")
    shutil.rmtree(home)
    shared = contents(tmp_path / "model") | contents(tmp_path / "run/tables")
    shared["page"] = (tmp_path / "run/report.html").read_bytes()
    assert [name for name, content in shared.items() if b"Dr Ada" in content] == []
    assert len(predicted(tmp_path, moved / "new/s1_000l.nii", tmp_path / "out")) == 1


def test_the_pixels_of_a_check_lie_only_where_git_ignores_them_and_go_when_it_ends(tmp_path, monkeypatch):
    (tmp_path / "temp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temp"))
    lines = check.check_study(nestfold.load_study(small_study(small_cohort(tmp_path))), Observer(), 1)
    next(lines)  # a kill now would leave what is here
    pixels = list(tmp_path.rglob("*.np[yz]"))
    assert "pixels.npy" in {file.name for file in pixels} and not contents(tmp_path / "temp")
    for file in pixels:
        assert any((up / ".gitignore").exists() and (up / ".gitignore").read_text() == "*\n" for up in file.parents[:3])
    lines.close()
    assert not list(tmp_path.rglob("*.npy"))
