import numpy as np
import pytest
from sklearn.metrics import precision_score

from orchestrator.evaluation.tables.calibration import calibration_tables
from orchestrator.evaluation.tables.decision_curve import decision_curve_tables
from tests.orchestrator.evaluation.shortcuts import better, scored_run
from tests.orchestrator.evaluation.synthetic import edit_state, edit_table


def thresholds(run, rule):
    table = calibration_tables(scored_run(run))["thresholds"]
    return table.query("method == 'better' and fraction == 1 and rule == @rule").set_index("metric")


def test_predictive_values_are_at_the_stated_prevalence_or_else_the_cohorts(run):
    rows, own = better(run), thresholds(run, "largest probability")["estimate"]
    truth, said = rows["label"] == "anomaly", rows["p_anomaly"] >= 0.5
    assert [own["ppv"], own["npv"]] == pytest.approx(precision_score(truth, said, average=None)[::-1])
    edit_state(run, lambda state: state["study"]["report"].update(prevalence=0.02))
    weights = np.where(truth, 0.02 / truth.sum(), 0.98 / (~truth).sum())
    stated = thresholds(run, "largest probability")["estimate"]
    assert stated["ppv"] == pytest.approx(precision_score(truth, said, sample_weight=weights))


def test_the_target_sensitivity_moves_the_threshold_and_test_predictions_do_not(run):
    youden = thresholds(run, "tuned threshold").loc["sensitivity"]
    edit_state(run, lambda state: state["study"]["report"].update(target_sensitivity=0.95))
    aimed = thresholds(run, "tuned threshold").loc["sensitivity"]
    assert aimed["threshold_max"] < youden["threshold_min"] and aimed["ci_high"] > aimed["target_sensitivity"] == 0.95
    edit_table(run, "predictions", lambda rows: rows.assign(p_anomaly=rows["p_normal"], p_normal=rows["p_anomaly"]))
    limits = ["threshold_min", "threshold_max"]
    assert thresholds(run, "tuned threshold").loc["sensitivity", limits].tolist() == aimed[limits].tolist()


def test_a_decision_curve_falls_back_on_raw_probabilities(run):
    edit_table(run, "inner_predictions", lambda rows: rows.query("method != 'better'"))
    curves = decision_curve_tables(scored_run(run))["decision_curve"].query("threshold == 0.2").set_index("method")
    truth, treated = better(run)["label"] == "anomaly", better(run)["p_anomaly"] >= 0.2
    assert curves["probabilities"].to_dict() == {"plain": "calibrated", "better": "raw"}
    assert curves["estimate"]["better"] == pytest.approx((treated & truth).mean() - (treated & ~truth).mean() / 4)
    assert curves["treat_all"]["better"] == pytest.approx(truth.mean() - (~truth).mean() / 4)
