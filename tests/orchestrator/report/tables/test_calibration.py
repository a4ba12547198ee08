import re

import pytest

from orchestrator.evaluation.analysis import analyse
from orchestrator.evaluation.inputs.external import external_results
from orchestrator.evaluation.inputs.run_results import INNER_CHOICE, run_results
from orchestrator.evaluation.inputs.saved_run import SavedRun
from orchestrator.report.tables.registry import shown_tables
from orchestrator.storage.decision import Decision
from orchestrator.study.report_settings import ReportSettings
from tests.orchestrator.evaluation.synthetic import edit_table, predictions_table


def test_a_method_without_inner_fits_is_said_to_lack_calibration(run):
    edit_table(run, "inner_predictions", lambda rows: rows.query("method != 'plain'"))
    results = run_results(SavedRun(run))
    tables = analyse(results).tables
    assert "Only raw values are available for “plain”" in shown_tables(results, tables)["thresholds"].caption
    assert set(tables["thresholds"].query("rule == 'tuned threshold'")["method"]) == {"better"}
    assert INNER_CHOICE not in set(tables["summary"]["method"])


@pytest.mark.parametrize("labels", [["anomaly", "normal"], ["anomaly"], ["normal"]])
def test_an_external_validation_is_at_the_saved_threshold_even_with_one_class(labels):
    rows = predictions_table(["m"], patients=60).query("label in @labels").drop(columns=["method", "fraction"])
    settings = ReportSettings(resamples=100, prevalence=0.05, subgroups=["site"])
    sited = rows.assign(site=rows["outer"].gt(1).astype(str))
    results = external_results(sited, "m", ["anomaly", "normal"], "anomaly", Decision(1, 0, 0.2, 0.95), settings)
    tables = analyse(results).tables
    shown = shown_tables(results, tables)
    assert re.search("stated prevalence of 5%.*a sensitivity of 95%", shown["thresholds"].caption)
    assert not re.search(r"\bnan\b|unfinished", str([(table.lines, table.finding) for table in shown.values()]))
    tuned = tables["thresholds"].query("rule == 'tuned threshold'").set_index("metric")["estimate"]
    found = rows["p_anomaly"][rows["label"] == "anomaly"].ge(0.2).mean()
    assert tuned["sensitivity"] == pytest.approx(found, nan_ok=True)
    assert ("decision_curve" in tables) == (len(labels) == 2) == (0 < tuned["ppv"] < 1)
