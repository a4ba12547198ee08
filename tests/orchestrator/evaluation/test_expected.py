import pytest

from orchestrator.evaluation.expected import expected_scores
from orchestrator.evaluation.tables.calibration import calibration_tables
from tests.orchestrator.evaluation.shortcuts import scored_run


def test_a_models_figures_are_at_the_tuned_threshold_and_wider_than_the_methods(untouched_run):
    scored = scored_run(untouched_run)
    rows = {row["metric"]: row for row in expected_scores(scored.results, "better", 1.0)}
    table = calibration_tables(scored)["thresholds"].query("method == 'better' and fraction == 1")
    reported = table[table["metric"] == "sensitivity"].set_index("rule")["estimate"]
    assert rows["sensitivity_at_threshold"]["estimate"] == pytest.approx(reported["tuned threshold"])
    assert rows["sensitivity"]["estimate"] == pytest.approx(reported["largest probability"])
    assert all(row["model_low"] < row["ci_low"] < row["ci_high"] <= row["model_high"] for row in rows.values())
