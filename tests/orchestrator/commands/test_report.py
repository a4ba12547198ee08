import base64
import re
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from orchestrator.commands.report import report_run
from orchestrator.report import compose
from orchestrator.report.tables.registry import PRESENTERS
from tests.orchestrator.evaluation.shortcuts import write_full_run
from tests.orchestrator.evaluation.synthetic import edit_state, edit_table, write_run

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    return report_run(write_full_run(tmp_path_factory.mktemp("report")))


@pytest.fixture
def run(finished, tmp_path):
    return shutil.copytree(finished.html.parent, tmp_path / "run")


@pytest.mark.slow
def test_a_full_run_has_every_table_and_the_files_hold_the_same_numbers(finished):
    absent = ("ensemble_weights", "training")  # it has no ensemble, and no held-out curves
    assert list(finished.tables) == [name for name in PRESENTERS if name not in absent]
    written = pd.read_csv(finished.html.parent / "tables" / "summary.csv")
    pd.testing.assert_frame_equal(written, finished.tables["summary"], check_dtype=False)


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


@pytest.mark.slow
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


@pytest.mark.slow
def test_a_lost_fold_leaves_no_mean_and_every_output_says_unfinished(finished, run):
    (run / "figures" / "mine.svg").write_text("mine")
    edit_table(run, "predictions", lambda rows: rows.query("not (method == 'better' and fraction == 1 and outer == 3)"))
    report = report_run(run)
    lost = report.tables["summary"].query("method == 'better' and fraction == 1")
    assert lost[["mean", "sd", "ci_low", "pooled"]].isna().all(axis=None)
    assert set(lost["folds_missing"]) == {1}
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


@pytest.mark.slow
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


@pytest.mark.slow
def test_a_report_needs_no_pixels_or_records_and_imports_no_training_library(tmp_path):
    run = write_run(tmp_path, methods=("only",))
    shutil.rmtree(run / "prepared")
    shutil.rmtree(run / "fits")
    code = (
        "import sys, pathlib; from orchestrator.commands.report import report_run;"
        "report_run(pathlib.Path(sys.argv[1])); print(*sys.modules)"
    )
    printed = subprocess.run([sys.executable, "-c", code, run], capture_output=True, text=True, check=True)
    assert not {"torch", "ray", "optuna", "sklearn"} & set(printed.stdout.split())
    assert "“only” reached AUROC" in (run / "report.html").read_text()
