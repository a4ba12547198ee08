import numpy as np
import pandas as pd
import pytest
from scipy.stats import chi2_contingency
from sklearn.metrics import roc_auc_score

from data_prep.audit import confounds
from data_prep.audit.confounds import label_predictors


def cohort_table(seed, patients=200, each=1):
    random = np.random.default_rng(seed)
    ill = np.arange(patients) < patients / 3
    table = pd.DataFrame(
        {
            "patient": np.arange(patients),
            "label": np.where(ill, "ill", "well"),
            "accession": 5000 + np.arange(patients),
            "note": [f"seen {number}" for number in range(patients)],
            "ward": random.integers(0, 6, patients),
            "weight": random.normal(70, 9, patients).round(1),
            "site": np.where(random.random(patients) < np.where(ill, 0.85, 0.2), "north", "south"),
            "age": (random.normal(50, 8, patients) + 14 * ill).round(),
        }
    )
    return table.loc[table.index.repeat(each)].reset_index(names="sample").astype(str)


def test_a_site_and_an_age_that_predict_the_label_are_found_but_ids_are_not():
    table = cohort_table(0)
    found = {predictor.column: predictor.auroc for predictor in label_predictors(table)}
    assert set(found) == {"site", "age"}
    assert found["site"] == pytest.approx(roc_auc_score(table["label"] == "ill", table["site"] == "north"))


def test_many_samples_of_few_patients_raise_no_false_alarm():
    tables = (cohort_table(seed, patients=30, each=20).drop(columns=["site", "age"]) for seed in range(20))
    assert not any(list(label_predictors(table)) for table in tables)


def test_the_test_of_independence_equals_scipys():
    table = np.array([[12, 5, 3], [4, 9, 8]])
    assert confounds._chance_of(table) == pytest.approx(chi2_contingency(table).pvalue)
