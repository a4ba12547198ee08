import numpy as np
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score

from orchestrator.evaluation.tables.performance import performance_tables
from tests.orchestrator.evaluation.shortcuts import better, estimate, scored_run, tables_of
from tests.orchestrator.evaluation.synthetic import cases_and_arm


def test_the_summary_is_scikit_learns_mean_over_folds(run):
    summary = performance_tables(scored_run(run))["summary"]
    summary = summary.query("method == 'better' and fraction == 1")
    for metric, reference in ("auroc", roc_auc_score), ("auprc", average_precision_score):
        own = better(run)
        folds = [reference(rows["label"] == "anomaly", rows["p_anomaly"]) for _, rows in own.groupby("outer")]
        expected = [np.mean(folds), np.std(folds, ddof=1), reference(own["label"] == "anomaly", own["p_anomaly"])]
        assert summary.set_index("metric").loc[metric, ["mean", "sd", "pooled"]].tolist() == pytest.approx(expected)


def test_a_fold_without_a_class_is_counted_and_not_averaged_in():
    cases, arm = cases_and_arm(np.random.default_rng(0))
    rows = np.flatnonzero((cases.rows["outer"] > 0) | (cases.labels == 1))
    tables = tables_of(cases.take(rows), [arm.take(rows)])
    auroc = tables["summary"].set_index("metric").loc["auroc"]
    assert (auroc["folds_undefined"], auroc["mean"]) == (1, pytest.approx(estimate(cases, arm).folds[1:].mean()))
