import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score
from statsmodels.stats.proportion import confint_proportions_2indep

from orchestrator.evaluation.scored import Scored
from orchestrator.evaluation.tables.groups import REST, group_names
from orchestrator.evaluation.tables.subgroups import subgroup_tables
from tests.orchestrator.evaluation.shortcuts import better, read, scored_run


def test_a_subgroup_is_scored_on_its_own_cases(run):
    north = better(run).loc[lambda rows: rows["patient"].str[-1].astype(int) % 2 == 1]
    table = subgroup_tables(scored_run(run))["subgroups"]
    found = table.query("method == 'better' and group == 'north' and metric == 'auroc'")
    assert found["mean"].item() == pytest.approx(roc_auc_score(north["label"] == "anomaly", north["p_anomaly"]))


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([f"MRN{i}" for i in range(30)], {}),
        (["North"] * 12 + ["north "] * 8 + ["Dr X"] * 3, {"North": 20}),
        (["a"] * 10 + ["b"] * 6 + [""] * 6, {"a": 10, REST: 12}),
        ([f"{age},5" for age in range(20, 80)], {"under 40": 20, "40 to under 60": 20, "60 and over": 20}),
    ],
)
def test_subgroups_are_never_small_enough_to_name_a_patient(values, expected):
    # Twenty images of each patient, so that counting samples would let every group through.
    names = group_names(pd.Series(np.repeat(values, 20)), pd.Series(np.arange(len(values)).repeat(20)))
    assert (names.value_counts(sort=False) // 20).to_dict() == expected


@pytest.mark.parametrize(("low", "high"), [(1990, 2023), (150, 195), (36.1, 38.9), (18, 90), (0.001, 0.004)])
def test_a_measurement_is_cut_into_thirds_at_any_scale(low, high):
    values = pd.Series(np.linspace(low, high, 300)).astype(str)
    assert group_names(values, values).value_counts().tolist() == pytest.approx([100] * 3, abs=20)


def test_a_subgroup_that_lacks_a_class_is_scored_on_those_that_it_has(tmp_path):
    generator, classes = np.random.default_rng(0), ["a", "b", "c"]
    labels = np.array([*"abc" * 10, *"ac" * 15, *"b" * 12])
    scores = generator.dirichlet([1, 1, 1], len(labels))
    table = pd.DataFrame(scores, columns=["p_a", "p_b", "p_c"]).assign(
        label=labels, patient=range(len(labels)), site=["all"] * 30 + ["two"] * 30 + ["one"] * 12
    )
    results = read(tmp_path, table, positive=None, subgroups=["site"])
    found = subgroup_tables(Scored.of(results))["subgroups"].set_index(["group", "metric"])
    for site, rows in table.groupby("site"):
        present = sorted(set(rows["label"]))
        areas = [roc_auc_score(rows["label"] == c, rows[f"p_{c}"]) for c in present if len(present) > 1] or [np.nan]
        right = np.array(classes)[scores[rows.index].argmax(1)] == rows["label"]
        assert found.loc[(site, "auroc"), "mean"] == pytest.approx(np.mean(areas), nan_ok=True)
        assert found.loc[(site, "accuracy"), ["mean", "classes"]].tolist() == pytest.approx(
            [right.mean(), len(present)]
        )


def test_a_gap_between_groups_of_other_patients_has_newcombes_interval(tmp_path):
    right = np.r_[np.arange(80) < 48, np.arange(70) < 56]
    table = pd.DataFrame({"patient": range(150), "label": ["anomaly", "normal"] * 75, "site": ["a"] * 80 + ["b"] * 70})
    table["p_anomaly"] = np.where(right == (table["label"] == "anomaly"), 0.9, 0.1)
    gaps = subgroup_tables(Scored.of(read(tmp_path, table, subgroups=["site"])))["subgroup_differences"]
    [gap] = gaps.query("metric == 'accuracy'").itertuples()
    assert (gap.group, gap.reference, gap.difference) == ("b", "a", pytest.approx(0.2))
    expected = confint_proportions_2indep(56, 70, 48, 80, method="newcomb")
    assert (gap.ci_low, gap.ci_high) == pytest.approx(expected, abs=0.006)


def test_a_gap_between_two_sides_of_the_same_patients_is_paired(tmp_path):
    left = pd.DataFrame({"patient": range(60), "label": ["anomaly", "normal"] * 30})
    left["p_anomaly"] = np.random.default_rng(0).random(60)
    table = pd.concat([left.assign(side="left"), left.assign(side="right")])
    gaps = subgroup_tables(Scored.of(read(tmp_path, table, subgroups=["side"])))["subgroup_differences"]
    assert gaps["ci_high"].between(0, 0.04).all()  # 0.2 if the sides were other patients'
