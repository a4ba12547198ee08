import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from data_prep.errors import InputError
from orchestrator.commands.score import score_external, score_file
from orchestrator.storage.decision import Decision
from tests.orchestrator.evaluation.synthetic import CLEAN, TWO, predictions_table


@pytest.mark.slow
def test_the_least_file_is_scored_beside_the_users_own_files(tmp_path):
    own = CLEAN.query("method == 'plain'")
    table = pd.DataFrame({"label": (own["label"] == "anomaly").astype(int), "p_1": own["p_anomaly"]})
    table.to_csv(tmp_path / "predictions.csv", index=False)
    (tmp_path / "tables").mkdir()
    (tmp_path / "tables" / "mine.csv").write_text("mine")
    report = score_file(tmp_path / "predictions.csv", tmp_path, one_row_per_patient=True, resamples=100)
    assert f"AUROC {roc_auc_score(table['label'], table['p_1']):.3f}" in report.headline
    assert "no patient ids" in report.html.read_text()
    assert (tmp_path / "tables" / "mine.csv").read_text() == "mine"

    (tmp_path / "tables" / "results.md").write_text("edited")
    with pytest.raises(InputError, match=r"edited since.*\n  tables/results.md$"):
        score_file(tmp_path / "predictions.csv", tmp_path, one_row_per_patient=True, resamples=100)
    assert (tmp_path / "tables" / "results.md").read_text() == "edited"


@pytest.mark.parametrize(("name", "message"), [("report.html", "did not write"), ("run.json", "is a run folder")])
def test_someone_elses_folder_is_refused(tmp_path, name, message):
    (tmp_path / name).write_text("mine")
    with pytest.raises(InputError, match=message):
        score_file(tmp_path / "predictions.csv", tmp_path)


@pytest.mark.slow
def test_an_external_validation_uses_the_saved_threshold(tmp_path):
    rows = CLEAN.query("method == 'plain'")
    decision = Decision(slope=1.0, intercept=0.0, threshold=0.8)
    options = {"method": "saved", "classes": list(TWO), "positive": "anomaly", "notes": ["Another hospital."]}
    report = score_external(rows, tmp_path, decision=decision, **options)
    tuned = report.tables["thresholds"].query("rule == 'tuned threshold' and metric == 'sensitivity'")
    assert tuned["mean"].item() == pytest.approx((rows.query("label == 'anomaly'")["p_anomaly"] >= 0.8).mean())
    assert "Another hospital." in report.html.read_text()


@pytest.mark.slow
@pytest.mark.parametrize(("classes", "positive"), [(["a", "b"], "a"), (["a", "b", "c"], None)])
def test_an_external_set_may_lack_a_class(tmp_path, classes, positive):
    rows = predictions_table(["m"], classes=classes).query("label != 'a'")
    report = score_external(rows, tmp_path, method="m", classes=classes, positive=positive, decision=None, notes=[])
    assert np.isnan(report.tables["summary"].set_index("metric").loc["auroc", "mean"])
    assert "reached accuracy" in report.headline
    assert "No held-out sample is labelled “a”" in report.html.read_text()
