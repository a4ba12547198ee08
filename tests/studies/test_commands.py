"""The commands that no other whole study runs, through the real command line."""

from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from tests.cohorts import TINY_RESNET, nestfold, records, study_file, table, write_volumes

EXAMPLE = Path(__file__).parents[2] / "examples/my_recipe.py"


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    """The run folder, and what the command printed."""
    folder = tmp_path_factory.mktemp("demo")
    return folder / "endoscopy/run", nestfold("demo", "endoscopy", "--out", folder).stdout


def fold_mean_aurocs(run, weight=lambda fold: 1):
    folds = pd.read_csv(run / "predictions.csv").groupby(["method", "outer"])
    aurocs = folds.apply(lambda fold: roc_auc_score(fold["label"], fold.filter(regex="^p_"), multi_class="ovr"))
    weights = folds.apply(weight)
    return (aurocs * weights).groupby("method").sum() / weights.groupby("method").sum()


def test_the_demo_prints_its_scores_and_calls_them_synthetic(demo):
    run, said = demo
    for method, auroc in fold_mean_aurocs(run, weight=lambda fold: fold["patient"].nunique()).items():
        assert any(line.split()[:3] == [method, "100%", f"{auroc:.3f}"] for line in said.splitlines()), said
    assert {"clinical", "frozen_random", "network", "ensemble"} <= set(fold_mean_aurocs(run).index)
    assert f"Report: {run / 'report.html'}" in said
    assert "Synthetic phantoms" in (run / "report.html").read_text()


def test_a_curriculum_trains_on_patches_then_on_images_and_learns(demo):
    run, _ = demo
    stages = table(run, "curves").groupby(["method", "outer"])["stage"].unique().map(list)
    assert list(stages["curriculum"]) == [["patches", "images"]] * 4
    assert fold_mean_aurocs(run)["curriculum"] > 0.7
    assert (run / "gradcam.html").exists()


def test_score_gives_a_runs_figures_from_its_predictions_alone(demo, tmp_path):
    run, _ = demo
    said = nestfold("score", run / "predictions.csv", "--out", tmp_path).stdout
    summary = pd.read_csv(tmp_path / "tables/summary.csv").query("metric == 'auroc'").set_index("method")["mean"]
    assert summary.to_dict() == pytest.approx(fold_mean_aurocs(run).to_dict())
    assert f"Report: {tmp_path / 'report.html'}" in said


def test_prepare_exports_each_sample_and_trains_nothing(tmp_path):
    write_volumes(tmp_path, patients=12)
    study, run = study_file(tmp_path, {"net": TINY_RESNET}, folds={"outer": 3}), tmp_path / "run"
    assert "24 samples are ready" in nestfold("prepare", study, "--out", run, "--export", tmp_path / "seen").stdout
    assert not records(run) and len(list((tmp_path / "seen").iterdir())) == 24
    for sample in table(run, "folds")["sample"]:
        raw, seen = (nib.load(tmp_path / name).get_fdata() for name in (f"{sample}.nii", f"seen/{sample}.nii.gz"))
        assert np.corrcoef(raw.ravel(), seen.ravel())[0, 1] > 0.99


def test_check_recipe_passes_the_example_and_names_a_missing_recipe():
    assert "it trains, and predicts" in nestfold("check-recipe", f"{EXAMPLE}:Focal", "--shape", "1,8,8,8").stdout
    said = nestfold("check-recipe", f"{EXAMPLE}:Fokal", expect=2).stderr
    assert "defines no Fokal; it defines Focal" in said and "Traceback" not in said
