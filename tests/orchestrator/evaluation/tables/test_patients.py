import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from orchestrator.evaluation.cases import Arm, Cases
from orchestrator.evaluation.scored import Scored
from orchestrator.evaluation.tables.patients import patient_tables
from tests.orchestrator.evaluation.shortcuts import read, tables_of
from tests.orchestrator.evaluation.synthetic import TWO, cases_and_arm, probabilities


@pytest.mark.parametrize("rule", ["max", "mean"])
def test_per_patient_scores_follow_the_kind_of_cohort(rule):
    generator = np.random.default_rng(0)
    rows = cases_and_arm(generator, folds=1)[0].rows
    if rule == "mean":
        rows["label"] = rows.groupby("patient")["label"].transform("first")
    cases = Cases.in_order(rows, list(TWO), "anomaly")
    arm = Arm("model", 1.0, probabilities(generator, cases.rows))
    patients = cases.rows.assign(y=cases.labels == 0, p=arm.probabilities[:, 0]).groupby("patient")
    found = tables_of(cases, [arm])["per_patient"].set_index("metric").loc["auroc", "mean"]
    assert found == pytest.approx(roc_auc_score(patients["y"].any(), patients["p"].agg(rule)))


@pytest.mark.parametrize("positive", ["anomaly", "tumour"])
def test_a_patients_tied_mean_goes_to_the_positive_class_too(tmp_path, positive):
    columns = {"patient": [1, 1, 2, 2], "label": [positive] * 2 + ["normal"] * 2, "sample": list("abcd")}
    results = read(tmp_path, pd.DataFrame({**columns, f"p_{positive}": [0.25, 0.75, 0.1, 0.2]}), positive=None)
    assert patient_tables(Scored.of(results))["per_patient"].set_index("metric")["mean"]["accuracy"] == 1
