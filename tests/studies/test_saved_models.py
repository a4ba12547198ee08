"""From a finished study to a saved model, and from raw files to its predictions."""

import json

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import nestfold as api
from data_prep.phantoms import write_sinus_cohort
from orchestrator.study.reading import write_study
from tests.cohorts import TINY_RESNET, linear_study, nestfold, records, table, write_volumes


@pytest.fixture(scope="module")
def heads(tmp_path_factory):
    """A study of whole synthetic heads, whose template is the first patient's own scan."""
    folder = tmp_path_factory.mktemp("heads")
    data = write_sinus_cohort(folder, 12, 0)
    manifest = pd.read_csv(folder / data["manifest"], dtype=str)
    own = manifest[manifest["patient"] == manifest["patient"][0]].assign(path=data["template"], patient="the template")
    pd.concat([manifest, own]).to_csv(folder / data["manifest"], index=False)
    methods = {"net": {**TINY_RESNET, "lr": {"choice": [1e-3, 1e-2]}}}
    sections = {"data": data, "folds": {"outer": 3}, "methods": methods, "report": {"resamples": 100}}
    write_study(sections, folder / "study.yaml")
    nestfold("run", folder / "study.yaml", "--out", folder / "run")
    return folder


def test_a_patients_scan_goes_into_a_model_only_on_request(heads, tmp_path):
    said = nestfold("finalize", heads / "run", "--method", "net", "--out", tmp_path / "model", expect=2).stderr
    assert "patients' own head scans" in said and not (tmp_path / "model").exists()


def test_an_outer_folds_model_reproduces_its_predictions_from_raw_heads(heads, tmp_path):
    nestfold("finalize", heads / "run", "--outer", 1, "--share-template", "--out", tmp_path / "model")
    expected = table(heads / "run", "predictions").query("outer == '1'").set_index("sample")
    manifest = pd.read_csv(heads / "sinuses.csv", dtype=str)
    manifest["path"] = [heads / path for path in manifest["path"]]
    held_out = manifest[manifest["patient"].isin(expected["patient"])]

    for name, rows in {"fold": held_out, "alone": held_out[["path"]].tail(1)}.items():
        rows.to_csv(tmp_path / "new.csv", index=False)
        found = api.predict(tmp_path / "model", tmp_path / "new.csv", tmp_path / name, gradcam=True).set_index("sample")
        assert len(found) == (len(expected) if name == "fold" else 2)
        assert np.allclose(found["p_anomaly"], expected["p_anomaly"][found.index].astype(float), rtol=0, atol=1e-6)
        assert {file.stem for file in (tmp_path / name / "gradcam").iterdir()} == set(found.index)
        assert (tmp_path / name / "report.html").exists() == (name == "fold")


@pytest.mark.long
def test_a_final_model_from_python_beside_the_users_own_ray(tmp_path, monkeypatch):
    linear_study(tmp_path)
    monkeypatch.setenv("RAY_ADDRESS", "127.0.0.1:1")  # the user's own, which must be left alone
    monkeypatch.setenv("RAY_worker_niceness", "0")
    run = api.run(tmp_path / "study.yaml", tmp_path / "run")
    assert run.complete and run.predictions["patient"].str.fullmatch(r"0\d\d").all()
    before, nested = records(run.folder), run.summary.set_index("metric")["estimate"]["auroc"]
    source = (tmp_path / "own.py").read_text()
    (tmp_path / "own.py").write_text("raise SystemExit('edited since the run')")

    model = api.finalize(run, tmp_path / "model")
    assert before.items() <= records(run.folder).items() and run.complete
    assert f"| auroc | {nested:.3f} |" in (model / "model_card.md").read_text()
    assert str(tmp_path) not in "".join(file.read_text(errors="replace") for file in model.iterdir())
    with pytest.raises(api.InputError, match="not empty"):
        api.finalize(run, model)

    external = write_volumes(tmp_path / "external", seed=1)
    with pytest.raises(api.InputError, match="runs no code that you did not name"):
        api.predict(model, external, tmp_path / "out")
    with pytest.raises(api.InputError, match="differs from the recipe"):
        api.predict(model, external, tmp_path / "out", recipe=tmp_path / "own.py")
    (tmp_path / "own.py").write_text(source)
    found = api.predict(model, external, tmp_path / "out", recipe=tmp_path / "own.py")
    auroc = pd.read_csv(tmp_path / "out/tables/summary.csv").set_index("metric")["mean"]["auroc"]
    assert auroc == pytest.approx(roc_auc_score(found["label"] == "ill", found["p_ill"])) and auroc > 0.8
    threshold = json.loads((model / "model.json").read_text())["decision"]["threshold"]
    assert (found["predicted_at_threshold"] == "ill").equals(found["p_ill"] >= threshold)

    disguised = nib.load(tmp_path / "s0_005l.nii").as_reoriented([[2, -1], [0, 1], [1, -1]])
    nib.save(disguised, tmp_path / "external" / "s1_007r.nii")
    with pytest.raises(api.InputError, match=r"trained on 1 of these samples(.|\n)*s1_007r"):
        api.predict(model, external, tmp_path / "out", recipe=tmp_path / "own.py")
