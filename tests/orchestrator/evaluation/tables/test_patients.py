import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from orchestrator.evaluation.cases import Cases, Results
from orchestrator.evaluation.scored import Scored
from orchestrator.evaluation.tables.patients import patient_tables
from orchestrator.study.report_settings import ReportSettings
from tests.orchestrator.evaluation.shortcuts import read
from tests.orchestrator.evaluation.synthetic import TWO, cases_and_arm


def per_patient(cases, arm, rule=None, columns=()):
    settings = ReportSettings(resamples=100, per_patient=rule)
    results = Results(cases, [arm], arm.method, pd.DataFrame(columns=list(columns)), settings)
    return patient_tables(Scored.of(results))["per_patient"].set_index("metric")


@pytest.mark.parametrize(
    ("declared", "columns", "rule"),
    [(None, [], "mean"), (None, ["region"], "max"), ("max", [], "max"), ("mean", ["region"], "mean")],
)
def test_a_patient_is_scored_by_the_declared_rule(declared, columns, rule):
    cases, arm = cases_and_arm(np.random.default_rng(0), folds=1)
    patients = cases.rows.assign(y=cases.labels == 0, p=arm.probabilities[:, 0]).groupby("patient")
    found = per_patient(cases, arm, declared, columns).loc["auroc"]
    assert (found["rule"], found["estimate"]) == (
        rule,
        pytest.approx(roc_auc_score(patients["y"].any(), patients["p"].agg(rule))),
    )


@pytest.mark.parametrize("columns", [[], ["region"]])
def test_noise_stays_noise_where_the_ill_have_more_images_and_one_is_relabelled(columns):
    patient = np.repeat(np.arange(1000), np.where(np.arange(1000) < 400, 6, 2))
    label = np.where(patient < 400, *TWO)
    label[0] = "normal"
    rows = pd.DataFrame({"repeat": 0, "outer": 0, "sample": range(len(label)), "patient": patient, "label": label})
    cases, p = Cases(rows, list(TWO), 0), np.random.default_rng(0).random(len(label))
    found = per_patient(cases, cases.arm("m", 1.0, np.c_[p, 1 - p]), columns=columns)
    assert found.loc["auroc", "estimate"] == pytest.approx(0.5, abs=0.04)


def test_with_three_classes_no_label_groups_a_patients_images():
    cases, arm = cases_and_arm(np.random.default_rng(0), classes=("a", "b", "c"), folds=1)
    labels = pd.Series(cases.labels).groupby(cases.patients)
    alike, said = labels.nunique() == 1, pd.DataFrame(arm.probabilities).groupby(cases.patients).mean().idxmax(axis=1)
    found = per_patient(cases, arm).loc["accuracy"]
    assert found["patients_left_out"] == (~alike).sum() > 0
    assert found["estimate"] == pytest.approx((said == labels.first())[alike].mean())


@pytest.mark.parametrize("positive", ["anomaly", "tumour"])
def test_a_patients_tied_mean_goes_to_the_positive_class_too(tmp_path, positive):
    columns = {"patient": [1, 1, 2, 2], "label": [positive] * 2 + ["normal"] * 2, "sample": list("abcd")}
    results = read(tmp_path, pd.DataFrame({**columns, f"p_{positive}": [0.25, 0.75, 0.1, 0.2]}), positive=None)
    assert patient_tables(Scored.of(results))["per_patient"].set_index("metric")["estimate"]["accuracy"] == 1
