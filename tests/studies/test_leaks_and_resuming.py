"""Whole studies of the real recipe on real Ray, each set against one undisturbed run."""

import json
import shutil

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from tests.cohorts import TINY_RESNET, nestfold, records, save_volume, study_file, table, write_volumes
from tests.faults import RESULTS, run_with_faults

METHOD = {**TINY_RESNET, "augment": True, "lr": {"log": [1e-3, 3e-2]}, "temperature": {"log": [0.05, 0.5]}}
SECTIONS = {"label_fractions": [0.6, 1.0], "search": {"candidates": 5}}
SCORES = ["method", "fraction", "sample", "p_ill", "p_well"]


@pytest.fixture(scope="module")
def calm(tmp_path_factory):
    folder = tmp_path_factory.mktemp("calm")
    write_volumes(folder, folds=3)
    nestfold("run", study_file(folder, {"supcon_ce": METHOD}, **SECTIONS), "--out", folder / "run", "--workers", 1)
    return folder / "run"


@pytest.fixture
def copy(calm, tmp_path):
    """The cohort and its study file, with none of its fits."""
    shutil.copytree(calm.parent, tmp_path, dirs_exist_ok=True, ignore=shutil.ignore_patterns("run", ".nestfold-cache"))
    return tmp_path


def rerun(folder):
    nestfold("run", folder / "study.yaml", "--out", folder / "run", "--workers", 2)
    return folder / "run"


def test_a_test_folds_labels_decide_nothing_about_its_predictions(calm, copy):
    manifest = pd.read_csv(copy / "manifest.csv", dtype=str)
    in_fold = manifest["fold"] == "0"
    manifest.loc[in_fold, "label"] = np.where(np.arange(in_fold.sum()) % 4 == 1, "well", "ill")
    manifest.to_csv(copy / "manifest.csv", index=False)
    run = rerun(copy)

    before, after = (table(one, "predictions") for one in (calm, run))
    own = before["outer"] == "0"
    assert (after["label"][own] == "ill").sum() != (before["label"][own] == "ill").sum()
    assert after[own][SCORES].equals(before[own][SCORES])
    assert (after["p_ill"] != before["p_ill"])[~own].all(), "the other folds train on these labels"
    searched = table(run, "search").query("outer == '0'")
    assert searched["budget"].nunique() > 1
    assert searched.values.tolist() == table(calm, "search").query("outer == '0'").values.tolist()


def test_spoiling_withheld_patients_changes_their_own_predictions_alone(calm, copy):
    withheld = table(calm, "folds").query("min_fraction == '1.0'")["sample"]
    assert 0.3 < len(withheld) / 72 < 0.5
    for number, sample in enumerate(withheld):
        save_volume(copy / f"{sample}.nii", np.random.default_rng(number).exponential(size=(8, 8, 8)))
    before, after = table(calm, "predictions"), table(rerun(copy), "predictions")

    changed, at_fraction = after["p_ill"] != before["p_ill"], before["fraction"] == "0.6"
    assert set(before["sample"][changed & at_fraction]) == set(withheld), "an edited held-out image must show"
    assert changed[~at_fraction].all(), "at full labels they are trained on"
    assert not table(copy / "run", "inner_predictions").query("fraction == '0.6'")["sample"].isin(withheld).any()


def test_two_workers_and_their_deaths_give_the_results_of_one_and_repeat_no_fit(calm, copy):
    assert set(run_with_faults(copy / "study.yaml", copy / "run", calm, moments=3, seed=0)) == {"worker", "driver"}


def test_near_identical_pairs_with_random_labels_score_chance(tmp_path):
    """As a control, some other pairs are passed off as two patients, and the audit is told to leave them apart."""
    generator, rows = np.random.default_rng(0), []
    for pair, grouping in enumerate(["by patient"] * 80 + ["leaky"] * 50):
        voxels, label = generator.normal(size=(8, 8, 8)), generator.choice(["ill", "well"])
        for side in "lr":
            save_volume(tmp_path / f"{pair}{side}.nii", voxels + 0.01 * generator.normal(size=voxels.shape))
            patient = f"{grouping}:{pair}{side if grouping == 'leaky' else ''}"
            rows.append({"path": f"{pair}{side}.nii", "label": label, "patient": patient})
    pd.DataFrame(rows).to_csv(tmp_path / "manifest.csv", index=False)
    memoriser = {"ce": {**TINY_RESNET, "loss": "ce", "width": 8, "epochs": 12, "lr": 3e-3}}
    data = {"manifest": "manifest.csv", "positive": "ill", "size": 8, "near_copies": "ignore"}
    nestfold("run", study_file(tmp_path, memoriser, data=data, folds={"outer": 4}), "--out", tmp_path / "run")
    predictions = pd.read_csv(tmp_path / "run/predictions.csv")
    auroc = {
        grouping: metrics.roc_auc_score(its["label"] == "ill", its["p_ill"])
        for grouping, its in predictions.groupby(predictions["patient"].str.partition(":")[0])
    }
    assert 0.35 < auroc["by patient"] < 0.65
    assert auroc["leaky"] > 0.75, "the network must be able to exploit a leak, or this test shows nothing"


def test_the_summary_is_scikit_learns_mean_over_outer_folds(calm):
    predictions, summary = pd.read_csv(calm / "predictions.csv"), pd.read_csv(calm / "tables/summary.csv")
    references = {
        "auroc": metrics.roc_auc_score,
        "auprc": metrics.average_precision_score,
        "accuracy": lambda truth, p: metrics.accuracy_score(truth, p >= 0.5),
        "f1_weighted": lambda truth, p: metrics.f1_score(truth, p >= 0.5, average="weighted"),
    }
    for fraction, rows in predictions.groupby("fraction"):
        assert len(rows) == 72 == rows["sample"].nunique()
        for metric, reference in references.items():
            folds = [reference(fold["label"] == "ill", fold["p_ill"]) for _, fold in rows.groupby("outer")]
            [row] = summary[(summary["fraction"] == fraction) & (summary["metric"] == metric)].itertuples()
            assert (row.mean, row.sd) == pytest.approx((np.mean(folds), np.std(folds, ddof=1)))


def test_only_what_is_new_damaged_or_stale_runs_again(calm, copy):
    run = copy / "run"
    shutil.copytree(calm, run)
    before = records(run)
    pd.read_csv(copy / "manifest.csv", dtype=str).iloc[::-1].to_csv(copy / "manifest.csv", index=False)
    nestfold("run", copy / "study.yaml", "--out", run)
    assert records(run) == before
    assert nestfold("status", run).stdout == f"complete: {len(before)} fits\n"

    fits = table(run, "fits")
    inner, outer = (fits[fits["role"] == role]["key"].iloc[0] for role in ("inner", "outer"))
    (run / f"fits/{inner}.npz").write_bytes((run / f"fits/{inner}.npz").read_bytes()[:300])
    (run / f"fits/{outer}.safetensors").write_bytes(b"")
    study_file(copy, {"supcon_ce": METHOD, "plain": {**TINY_RESNET, "loss": "ce"}}, **SECTIONS)
    said = nestfold("run", copy / "study.yaml", "--out", run).stderr
    assert f"{inner}.npz is damaged" in said and f"{outer}.safetensors is damaged" in said
    assert {name[:-4] for name in before if records(run)[name] != before[name]} == {inner, outer}
    assert len(records(run)) == len(before) + 2 * 3, "a method with nothing to search needs one fit a fold"
    for name in RESULTS:
        assert table(run, name).query("method == 'supcon_ce'").equals(table(calm, name))

    image = nib.load(copy / "s0_000l.nii").get_fdata()
    save_volume(copy / "s0_000l.nii", image[::-1])
    nestfold("prepare", copy / "study.yaml", "--out", run)
    assert not json.loads((run / "run.json").read_text())["complete"]
    assert table(run, "predictions").query("fraction == '1.0'").empty
    assert not (run / "report.html").exists()
