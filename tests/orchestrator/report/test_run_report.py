import base64
import json
import re
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import ndimage
from sklearn.metrics import average_precision_score, cohen_kappa_score, roc_auc_score

from data_prep.errors import InputError
from orchestrator.evaluation.analysis import analyse
from orchestrator.evaluation.saved_run import INNER_CHOICE, SavedRun
from orchestrator.report import compose
from orchestrator.report.account import run_account
from orchestrator.report.build import report_run
from orchestrator.report.gradcam import TILE, Maps, lesion_table, overlay_image, upsampled
from orchestrator.report.selection import at_edge, setting_text
from tests.orchestrator.evaluation.synthetic import readers_table, write_run


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    options = {"subgroups": ["site", "record"], "readers": str(folder / "readers.csv")}
    run = write_run(folder / "run", fractions=(0.5, 1.0), kind="image", report=options)
    readers_table(pd.read_csv(run / "folds.csv")).iloc[20:].to_csv(folder / "readers.csv", index=False)
    return report_run(run)


@pytest.fixture
def run(finished, tmp_path):
    return shutil.copytree(finished.html.parent, tmp_path / "run")


def edit_table(run, name, change):
    change(pd.read_csv(run / f"{name}.csv")).to_csv(run / f"{name}.csv", index=False)


def edit_state(run, change):
    state = json.loads((run / "run.json").read_text())
    change(state)
    (run / "run.json").write_text(json.dumps(state))


def better(run):
    return pd.read_csv(run / "predictions.csv").query("method == 'better' and fraction == 1")


def test_the_summary_is_scikit_learns_mean_over_folds(finished, run):
    summary = pd.read_csv(run / "tables" / "summary.csv").query("method == 'better' and fraction == 1")
    for metric, reference in ("auroc", roc_auc_score), ("auprc", average_precision_score):
        own = better(run)
        folds = [reference(rows["label"] == "anomaly", rows["p_anomaly"]) for _, rows in own.groupby("outer")]
        expected = [np.mean(folds), np.std(folds, ddof=1), reference(own["label"] == "anomaly", own["p_anomaly"])]
        assert summary.set_index("metric").loc[metric, ["mean", "sd", "pooled"]].tolist() == pytest.approx(expected)
    means = finished.tables["summary"].query("metric == 'auroc' and fraction == 1").set_index("method")["mean"]
    (row,) = finished.tables["comparisons"].query("metric == 'auroc' and fraction == 1").itertuples()
    assert (row.method_a, row.method_b) == ("better", "plain")
    assert row.difference == pytest.approx(means["better"] - means["plain"])


def test_subgroups_and_readers_are_scored_on_their_own_cases(finished, run):
    own = better(run).assign(said=lambda rows: np.where(rows["p_anomaly"] > 0.5, "anomaly", "normal"))
    north = own[own["patient"].str[-1].astype(int) % 2 == 1]
    found = finished.tables["subgroups"].query("method == 'better' and group == 'north' and metric == 'auroc'")
    assert found["mean"].item() == pytest.approx(roc_auc_score(north["label"] == "anomaly", north["p_anomaly"]))

    read = pd.read_csv(finished.html.parent.parent / "readers.csv").merge(own, on="sample")
    table = finished.tables["readers"].query("method == 'better' and metric == 'accuracy'").set_index("reader")
    for name, rows in ("R1", read.query("reader == 'R1'")), ("senior", read.query("group == 'senior'")):
        expected = [(rows[column] == rows["label"]).mean() for column in ("answer", "said")]
        assert table.loc[name, ["human", "model"]].tolist() == pytest.approx(expected)
    first = read.query("reader == 'R1'")
    agreement = finished.tables["agreement"].set_index(["rater_a", "rater_b"]).loc["better (model)", "R1"]
    assert agreement["samples"] == 100
    assert agreement["kappa"] == pytest.approx(cohen_kappa_score(first["answer"], first["said"]))


def test_what_is_sent_around_names_no_patient_or_path_and_asks_for_nothing(finished):
    page, folder = finished.html.read_text(), finished.html.parent
    sources = re.findall(r'(?:src|href)="([^"]*)"', page)
    assert {source[:14] for source in sources if not source.startswith(("#", "data:,"))} == {"data:image/svg"}
    figures = [base64.b64decode(source.partition(",")[2]).decode() for source in sources if "base64" in source]
    assert len(figures) == len(finished.figures)
    texts = [re.sub('src="[^"]*"', "", page), *figures, *(file.read_text() for file in folder.glob("tables/*.csv"))]
    assert not re.search(f"PAT0|secret|w\\.pt|{re.escape(str(folder.parent))}|<image", "".join(texts))
    assert "Synthetic data." in page
    assert "Sample PAT0" in (folder / "gradcam.html").read_text()


def test_images_enter_the_report_on_request_without_ids(run):
    page = report_run(run, images=True).html.read_text()
    assert "data:image/jpeg" in page
    assert "PAT0" not in re.sub('src="[^"]*"', "", page)


def test_an_unchanged_run_is_answered_from_the_saved_tables(finished, run, monkeypatch):
    monkeypatch.delattr(compose, "compose")
    again = report_run(run)
    assert (again.headline, list(again.figures)) == (finished.headline, list(finished.figures))
    for name, table in finished.tables.items():
        pd.testing.assert_frame_equal(again.tables[name], table)
    (run / "figures" / "roc.svg").unlink()
    with pytest.raises(ImportError):
        report_run(run)


def test_a_lost_fold_leaves_no_mean_and_every_output_says_unfinished(finished, run):
    (run / "figures" / "mine.svg").write_text("mine")
    edit_table(run, "predictions", lambda rows: rows.query("not (method == 'better' and fraction == 1 and outer == 3)"))
    report = report_run(run)
    lost = report.tables["summary"].query("method == 'better' and fraction == 1")
    assert lost[["mean", "sd", "ci_low", "pooled"]].isna().all(axis=None)
    assert (lost["folds_missing"] == 1).all()
    assert (
        report.tables["comparisons"].query("fraction == 1")[["difference", "p", "p_permutation"]].isna().all(axis=None)
    )
    assert report.tables["labels_needed"].query("method == 'better'")["smallest_fraction"].isna().all()
    assert "19 of 20 outer fits" in report.headline
    assert all((table["run"] == "unfinished").all() for table in report.tables.values())
    assert all("UNFINISHED" in file.read_text() for file in report.figures.values())
    assert set(finished.figures) - set(report.figures)
    assert {file.stem for file in (run / "figures").iterdir()} == {*report.figures, "mine"}
    assert {file.stem for file in (run / "tables").glob("*.csv")} == set(report.tables)


@pytest.mark.parametrize("files", ["empty", "absent"])
def test_a_run_with_no_predictions_has_a_report(run, files):
    for name in ("predictions", "inner_predictions", "search", "curves", "outer_fits", "fits"):
        edit_table(run, name, lambda rows: rows[:0]) if files == "empty" else (run / f"{name}.csv").unlink()
    edit_state(run, lambda state: state.update(complete=False))
    report = report_run(run)
    assert "0 of 20" in report.headline
    assert report.tables["summary"]["mean"].isna().all()
    assert not list((run / "figures").iterdir())
    assert not (run / "gradcam.html").exists()


def test_thresholds_calibration_and_the_choice_of_method_ignore_the_test_labels(run):
    before = SavedRun(run).results()
    for name in ("folds", "predictions"):
        edit_table(run, name, lambda rows: rows.assign(label=np.where(rows["label"] == "normal", "anomaly", "normal")))
    after = SavedRun(run).results()
    assert (before.cases.labels != after.cases.labels).all()
    for first, second in zip(before.arms, after.arms, strict=True):
        assert first.decided.thresholds == second.decided.thresholds
        assert (first.decided.probabilities == second.decided.probabilities).all()
    assert (before.inner_choice[1].probabilities == after.inner_choice[1].probabilities).all()


def test_each_fold_takes_the_method_with_the_best_inner_score(run):
    def favour(rows):
        winner = (rows["method"] == "plain") == (rows["outer"] == 2)
        return rows.assign(p_anomaly=np.where(winner, rows["label"] == "anomaly", 0.5))

    edit_table(run, "inner_predictions", favour)
    results = SavedRun(run).results()
    in_fold = (results.cases.rows["outer"] == 2).to_numpy()[:, None]
    expected = np.where(in_fold, results.arm("plain", 1).probabilities, results.arm("better", 1).probabilities)
    assert (results.inner_choice[1].probabilities == expected).all()


def test_a_method_without_inner_fits_is_said_to_lack_calibration(run):
    edit_table(run, "inner_predictions", lambda rows: rows.query("method != 'plain'"))
    tables = {table.name: table for table in analyse(SavedRun(run).results()).tables}
    assert "Only raw values are available for “plain”" in tables["thresholds"].caption
    assert set(tables["thresholds"].values.query("rule == 'tuned threshold'")["method"]) == {"better"}
    assert INNER_CHOICE not in set(tables["summary"].values["method"])


def test_inner_predictions_of_test_patients_are_refused(run):
    edit_table(run, "inner_predictions", lambda rows: rows.assign(outer=(rows["outer"] + 1) % 5))
    with pytest.raises(InputError, match="holds test patients"):
        report_run(run)


def test_a_single_split_is_described_and_counted(run):
    def split(rows):
        part = rows["outer"].map({0: "test", 1: "validation"}).fillna("train")
        withheld = np.where(rows["outer"] == 4, 1.0, 0.5)
        return rows.assign(part=part, outer=rows["outer"].where(part == "test"), min_fraction=withheld)

    edit_table(run, "folds", split)
    for name in ("predictions", "search", "curves", "outer_fits"):
        edit_table(run, name, lambda rows: rows.query("outer == 0"))
    edit_table(run, "inner_predictions", lambda rows: rows.query("outer == 0 and inner == 1"))
    edit_state(run, lambda state: state["study"]["folds"].update(split=[6, 2, 2], outer=None))
    report = report_run(run)
    assert "36 train, 12 validation and 12 test patients" in report.html.read_text()
    assert report.tables["comparisons"]["p"].isna().all()
    assert report.tables["counts"].query("part == 'train'").groupby("fraction")["patients"].max().tolist() == [24, 36]


def test_the_methods_paragraph_follows_the_study(run):
    def paragraph():
        saved = SavedRun(run)
        return " ".join(run_account(saved, saved.results()).paragraphs)

    assert re.search("pretrained weights in a local file.*other outer folds.*halving", paragraph())
    edit_state(run, lambda state: state["study"]["folds"].update(inner=4))
    edit_state(run, lambda state: state["study"]["methods"]["plain"].update(pretrained=False, weights=None, lr=0.1))
    edit_table(run, "search", lambda rows: rows.assign(budget=1.0))
    assert re.search("“plain” started from random.*For “better”.* 4 inner folds", paragraph())
    assert "halving" not in paragraph()


@pytest.mark.parametrize("value", ["/data/jane/net.py:Mine", "net.py:build", "C:\\jane\\w", {"choice": ["jane.pt", 1]}])
def test_paths_in_settings_are_hidden(value):
    assert not re.search("jane|net", setting_text("model", value))


@pytest.mark.parametrize(
    ("searched", "inside", "edge"),
    [(("log", [1e-5, 1e-2]), 1e-4, 6e-3), (("uniform", [0, 1]), 0.2, 0.05), (("choice", [64, 32, 128]), 64, 32)],
)
def test_a_best_value_at_the_edge_is_flagged(searched, inside, edge):
    assert at_edge(edge, searched)
    assert not at_edge(inside, searched)


def test_peaks_are_matched_to_their_own_samples_lesions(finished, run):
    assert finished.tables["gradcam"][["mean", "chance"]].to_numpy().tolist() == [[1, 1 / 16]] * 2
    for file in (run / "fits").iterdir():
        maps = np.load(file)["gradcam"]
        np.savez(file, gradcam=maps * (np.arange(len(maps)) % 2)[:, None, None])
    saved = SavedRun(run)
    values = lesion_table(saved.results(), Maps.of_run(saved, saved.results())).values
    assert values[["mean", "blank_maps"]].to_numpy().tolist() == [[0.5, 60]] * 2


def test_upsampling_equals_scipys():
    coarse = np.random.default_rng(0).random((4, 2, 1))
    expected = ndimage.zoom(coarse, (4, 8, 16), order=1, grid_mode=True, mode="nearest")
    assert upsampled(coarse, (16, 16, 16)) == pytest.approx(expected, abs=1e-6)


def test_a_volume_is_cut_through_the_peak_and_shown_as_radiologists_view_it():
    volume, coarse = np.full((1, 16, 16, 16), -1.0), np.zeros((4, 4, 4))
    volume[0, 12:, :4, 12:], coarse[3, 0, 3] = 1, 1  # right, posterior, superior
    picture = np.asarray(overlay_image(volume, coarse).convert("L"))[:TILE]
    planes = [picture[:, i * (TILE + 2) :][:, :TILE] for i in range(3)]
    corners = [tuple(np.round(np.array(ndimage.center_of_mass(plane)) / TILE)) for plane in planes]
    assert corners == [(1, 0), (0, 0), (0, 1)]  # (down, across) in the axial, coronal and sagittal planes


def test_a_report_needs_no_pixels_or_records_and_imports_no_training_library(tmp_path):
    run = write_run(tmp_path, methods=("only",))
    shutil.rmtree(run / "prepared")
    shutil.rmtree(run / "fits")
    code = (
        "import sys, pathlib; from orchestrator.report.build import report_run;"
        "report_run(pathlib.Path(sys.argv[1])); print(*sys.modules)"
    )
    printed = subprocess.run([sys.executable, "-c", code, run], capture_output=True, text=True, check=True)
    assert not {"torch", "ray", "optuna", "trainables", "sklearn"} & set(printed.stdout.split())
    assert "“only” reached AUROC" in (run / "report.html").read_text()
