"""Run folders and models that release 0.1.0 wrote still open, report and predict the same. See README.md."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score
from typer.testing import CliRunner

import nestfold
from nestfold.cli import app
from tests.cohorts import records, write_volumes

FORMAT_1 = Path(__file__).parent / "1"
METHODS = {"heads": "supcon_ce", "images": "curriculum", "own_recipe": "smoothed"}
# Later releases may sharpen intervals and tests.
UNPINNED = r"(.*_)?ci_(low|high)|p|p_holm|p_permutation|p_uncorrected"
# Differences are now of `estimate`, and a patient's score follows a rule that sees no label.
REDEFINED = {"comparisons": ["difference"], "label_efficiency": ["difference"], "per_patient": ["mean", "sd"]}


def read(file):
    return pd.read_csv(file, dtype={"patient": str, "sample": str})


def unpacked(name, folder):
    """A copy whose run.json names the user's files where they now lie, as on the machine that ran it."""
    shutil.copytree(FORMAT_1 / name, folder, dirs_exist_ok=True)
    state = folder / "run" / "run.json"
    state.write_text(state.read_text().replace(f"/tmp/study/{name}", folder.as_posix()))
    return folder


@pytest.fixture(scope="module", params=METHODS)
def study(request, tmp_path_factory):
    return unpacked(request.param, tmp_path_factory.mktemp("format") / request.param)


def saved_outer_model(run, method, out):
    """In this process, which has imported torch already."""
    before = records(run)
    command = ["finalize", str(run), "--method", method, "--outer", "0", "--out", str(out)]
    assert CliRunner().invoke(app, command, catch_exceptions=False).exit_code == 0
    assert before and records(run) == before, "nothing is trained"
    return out


def assert_predicts(model, study, expected, out):
    recipe = study / "own.py" if (study / "own.py").exists() else None
    found, expected = nestfold.predict(model, study / "new/manifest.csv", out, recipe=recipe), read(expected)
    found = found[expected.columns].reset_index(drop=True)
    pd.testing.assert_frame_equal(found, expected, rtol=0, atol=1e-4, check_dtype=False)


def assert_reports_as_released(run, released):
    shutil.rmtree(run / "tables")
    opened = nestfold.open_run(run)
    assert opened.complete and opened.report.html.exists()
    for file in sorted(released.glob("tables/*.csv")):
        expected = read(file)
        expected = expected.loc[:, ~expected.columns.str.fullmatch(UNPINNED)].drop(columns=REDEFINED.get(file.stem, []))
        found = read(run / "tables" / file.name)[expected.columns]
        # Later releases may add rows too, such as a new metric's.
        names = list(expected.select_dtypes(exclude="number"))
        if names and not expected.empty:
            found = found.merge(expected[names].drop_duplicates())
        pd.testing.assert_frame_equal(found, expected, rtol=0, atol=1e-6, check_dtype=False, obj=file.name)
    expected = read(released / "predictions.csv")
    pd.testing.assert_frame_equal(opened.predictions[expected.columns], expected, check_dtype=False, check_exact=True)


def test_a_run_reports_the_values_that_the_release_wrote(study):
    assert_reports_as_released(study / "run", FORMAT_1 / study.name / "run")


def test_an_outer_folds_model_is_saved_without_training(study, tmp_path):
    model = saved_outer_model(study / "run", METHODS[study.name], tmp_path / "model")
    assert_predicts(model, study, study / "outer_0_predictions.csv", tmp_path / "out")


def test_a_model_predicts_the_same_from_raw_files(study, tmp_path):
    assert_predicts(study / "model", study, study / "predictions.csv", tmp_path / "out")


def test_a_run_of_crops_opens_whole(tmp_path):
    run = nestfold.open_run(shutil.copytree(FORMAT_1 / "run", tmp_path / "run"))
    assert_reports_as_released(run.folder, FORMAT_1 / "run")
    folds = [roc_auc_score(fold["label"] == "ill", fold["p_ill"]) for _, fold in run.predictions.groupby("outer")]
    assert run.summary.set_index("metric")["mean"]["auroc"] == pytest.approx(np.mean(folds))
    card = (saved_outer_model(run.folder, "net", tmp_path / "model") / "model_card.md").read_text()
    tuned = run.report.tables["thresholds"].query("rule == 'tuned threshold'").set_index("metric")["estimate"]
    assert f"| sensitivity | {tuned['sensitivity']:.3f} |" in card.partition("At its threshold of")[2]


def test_a_model_of_crops_predicts_as_it_did(tmp_path):
    found = nestfold.predict(FORMAT_1 / "model", write_volumes(tmp_path, patients=4, seed=1), tmp_path / "out")
    expected = read(FORMAT_1 / "predictions.csv")
    pd.testing.assert_frame_equal(found.reset_index(drop=True), expected, atol=1e-4, check_dtype=False)
