"""One study of a table, a probe, a network and their ensemble on Ray, and its models once the run folder has moved."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
import timm
import torch

import nestfold as api
from orchestrator.commands.finalize import finalize
from orchestrator.execution.runner import SearchRunner
from orchestrator.observer import Observer
from tests.cohorts import nestfold, records, study_file, write_volumes
from tests.in_process import command, without_ray_or_figures

METHODS = {
    "clinical": {"recipe": "table", "columns": ["Age", "smoker"], "strength": {"choice": [0.1, 1]}},
    "frozen": {"recipe": "probe", "model": "test_resnet", "weights": "start.pt", "size": 32, "slices": 1}
    | {"columns": ["Age"], "strength": 0.1},
    "network": {"recipe": "finetune", "width": 4, "epochs": 4, "lr": 0.01, "stem": "gentle"},
    "ensemble": {"recipe": "ensemble"},
}
DESIGN = {"folds": {"outer": 4}, "precision": "float32"}


def write_cohort(folder, seed, patients):
    rows, generator = pd.read_csv(write_volumes(folder, patients, seed), dtype=str), np.random.default_rng(seed)
    rows["Age"] = (50 + 8 * (rows["label"] == "ill") + 8 * generator.normal(size=len(rows))).round()
    rows["smoker"] = generator.choice(["never", "former", "current", ""], len(rows))
    rows.to_csv(folder / "manifest.csv", index=False)
    return rows.assign(path=[folder / path for path in rows["path"]])


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """The run folder, far from its study file and weights; and the manifest's rows."""
    folder, moved = tmp_path_factory.mktemp("four"), tmp_path_factory.mktemp("moved") / "run"
    rows = write_cohort(folder, 0, 24)
    torch.manual_seed(0)
    torch.save(timm.create_model("test_resnet").state_dict(), folder / "start.pt")
    nestfold("run", study_file(folder, METHODS, **DESIGN), "--out", folder / "run", "--workers", 1)
    shutil.move(folder / "run", moved)
    (folder / "start.pt").unlink()
    return moved, rows


@pytest.fixture(scope="module")
def models(study, tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    for method in METHODS:
        finalize(study[0], method, folder / "first" / method, Observer(), outer=1)
    return shutil.move(folder / "first", folder / "moved")


def predicted(model, rows, out, **options):
    out.mkdir(exist_ok=True)
    rows.to_csv(out / "new.csv", index=False)
    return api.predict(model, out / "new.csv", out, **options).set_index("sample")


def test_the_report_speaks_of_each_method_as_what_it_is(study):
    run = api.open_run(study[0])
    assert list(run.summary["method"].unique()) == [*METHODS, "method chosen on inner folds"]
    assert run.report.tables["ensemble_weights"]["weight"].sum() == pytest.approx(1)
    page = run.report.html.read_text()
    assert "predictions of “clinical”, “frozen” and “network” were combined" in page
    assert "only the variables “Age” and “smoker”" in page and "“clinical” started" not in page
    assert {name for name in run.report.figures if name.startswith("training")} == {"training-3-network"}


@pytest.mark.parametrize("method", METHODS)
def test_an_outer_folds_model_gives_that_folds_predictions_by_predict_and_as_a_module(study, models, method, tmp_path):
    run, rows = study
    expected = api.open_run(run).predictions.query("method == @method and outer == 1").set_index("sample")
    rows = rows[rows["patient"].isin(expected["patient"])].drop(columns="label")
    found = predicted(models / method, rows, tmp_path, gradcam=True)
    assert found["p_ill"].to_dict() == pytest.approx(expected["p_ill"].to_dict(), abs=1e-6)
    assert len(list(tmp_path.glob("gradcam/*.png"))) == len(rows) * (method != "clinical")

    state, threads = torch.get_rng_state(), torch.get_num_threads()
    model = api.load_model(models / method)
    row = rows.iloc[0]
    inputs, case = model.preprocess(row["path"], columns=row), found.loc[row["path"].stem]
    assert torch.equal(torch.get_rng_state(), state) and torch.get_num_threads() == threads
    assert not any(module.training for module in model.modules()) and model.classes == ["ill", "well"]
    first = (inputs if isinstance(inputs, torch.Tensor) else inputs[0]).requires_grad_()
    logits = model(inputs)
    assert logits.softmax(1)[0, 0].item() == pytest.approx(case["p_ill"], abs=1e-4)
    assert model.calibrated(logits)[0, 0].item() == pytest.approx(case["calibrated_ill"], abs=1e-4)
    assert torch.autograd.grad(logits[0, 0], first)[0].abs().sum() > 0


@pytest.mark.long
def test_the_ensemble_can_be_exported(study, models, tmp_path):
    model = api.load_model(models / "ensemble")
    one, other = (model.preprocess(row["path"], columns=row) for _, row in study[1].head(2).iterrows())
    assert torch.allclose(torch.export.export(model, (one,)).module()(other), model(other), atol=1e-4)


def test_a_model_asks_for_its_columns_before_it_reads_a_scan(study, models, tmp_path):
    rows = study[1].drop(columns="label").head(3)
    with pytest.raises(api.InputError, match=r"no column 'Age'(.|\n)*no column 'smoker'"):
        predicted(models / "ensemble", rows[["path"]], tmp_path)
    with pytest.raises(api.InputError, match="'Age' has 'old' for sample s0_000l"):
        predicted(models / "frozen", rows.assign(Age="old"), tmp_path)
    with pytest.raises(api.InputError, match="needs the columns Age for each case"):
        api.predict(models / "frozen", rows["path"][0], tmp_path)
    assert not (tmp_path / "prepared").exists()


def test_a_table_needs_no_scans_and_is_not_validated_on_its_own_study(study, models, tmp_path):
    rows, model = study[1], models / "clinical"
    named = predicted(model, rows.drop(columns="label").assign(path=rows.index.map("gone/{:02d}.nii".format)), tmp_path)
    bare = predicted(model, rows[["smoker", "Age"]].rename(columns=str.upper), tmp_path)
    assert bare["p_ill"][[f"row_{row + 2}" for row in rows.index]].tolist() == named["p_ill"].tolist()
    with pytest.raises(api.InputError, match="the study's own rows"):
        predicted(model, rows[::-1].drop(columns="path"), tmp_path)
    with without_ray_or_figures():
        predicted(model, write_cohort(tmp_path / "other", 1, 8).drop(columns="path"), tmp_path)
    assert "nothing could check that these patients" in (tmp_path / "report.html").read_text()


def test_a_final_ensemble_is_whole_and_its_card_says_what_it_is(study, tmp_path):
    with without_ray_or_figures():
        finalize(shutil.copytree(study[0], tmp_path / "run"), "ensemble", tmp_path / "model", Observer())
    shutil.rmtree(tmp_path / "run")
    index, card = json.loads((tmp_path / "model/model.json").read_text()), tmp_path / "model/model_card.md"
    assert [member["method"] for member in index["members"]] == ["clinical", "frozen", "network"]
    for words in ("on 48 samples of 24 patients", "log-odds, of 4 networks", "needs the columns Age, smoker"):
        assert words in card.read_text()
    other = write_cohort(tmp_path / "other", 1, 12)
    found = predicted(tmp_path / "model", other.drop(columns="label"), tmp_path / "out")
    assert (found["predicted_at_threshold"].to_numpy() == other["label"].to_numpy()).mean() > 0.7
    encoder = tmp_path / "model/members/2/encoder.safetensors"
    encoder.write_bytes(encoder.read_bytes()[:-1])
    with pytest.raises(api.InputError, match=r"encoder\.safetensors is missing or damaged"):
        api.load_model(tmp_path / "model")


def test_another_ensemble_of_a_finished_study_trains_nothing(study, tmp_path):
    run, folder = shutil.copytree(study[0], tmp_path / "run"), study[1]["path"][0].parent
    methods = {name: METHODS[name] for name in ("clinical", "network")} | {"pair": {"recipe": "ensemble"}}
    before = records(run)
    with without_ray_or_figures() as patch:
        patch.delattr(SearchRunner, "_run")
        command("run", study_file(folder, methods, **DESIGN), "--out", run)
    assert records(run) == before and set(api.open_run(run).predictions["method"]) == set(methods)
