from orchestrator.evaluation.analysis import analyse
from orchestrator.evaluation.inputs.run_results import INNER_CHOICE, run_results
from orchestrator.evaluation.inputs.saved_run import SavedRun
from orchestrator.report.tables.registry import shown_tables
from tests.orchestrator.evaluation.synthetic import edit_table


def test_a_method_without_inner_fits_is_said_to_lack_calibration(run):
    edit_table(run, "inner_predictions", lambda rows: rows.query("method != 'plain'"))
    results = run_results(SavedRun(run))
    tables = analyse(results).tables
    assert "Only raw values are available for “plain”" in shown_tables(results, tables)["thresholds"].caption
    assert set(tables["thresholds"].query("rule == 'tuned threshold'")["method"]) == {"better"}
    assert INNER_CHOICE not in set(tables["summary"]["method"])
