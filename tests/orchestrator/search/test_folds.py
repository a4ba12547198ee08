import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from data_prep.errors import InputError
from orchestrator.search.folds import FoldPlan, folds_table, plan_folds
from orchestrator.search.halving import plan_searches
from tests.orchestrator.plans import samples_of, study_of

FRACTIONS = [0.6, 0.8, 1.0]


@pytest.mark.slow
@settings(derandomize=True, max_examples=15, deadline=None)
@given(
    patients=st.integers(90, 140),
    seed=st.integers(0, 1000),
    classes=st.sampled_from(["ab", "abc"]),
    folds=st.sampled_from([{"outer": 3}, {"outer": 5}, {"outer": 4, "inner": 3}, {"split": [6, 2, 2]}]),
)
def test_no_fit_of_a_search_trains_or_scores_on_its_test_fold_or_on_the_withheld(patients, seed, classes, folds):
    samples = samples_of(patients, seed, classes)
    plan = FoldPlan(samples, study_of(seed=seed, folds=folds, label_fractions=FRACTIONS), 0)

    def who(rows):
        return set(samples["patient"].to_numpy()[rows])

    for outer in plan.outer_folds:
        tested, smaller = who(plan.fold == outer), set()
        for fraction in FRACTIONS:
            refit, withheld = plan.outer_split(outer, fraction), who(plan.min_fraction > fraction)
            assert [rows.tolist() for rows in refit.held_out.values()] == [np.flatnonzero(plan.fold == outer).tolist()]
            assert who(refit.train) == who(slice(None)) - tested - withheld
            assert smaller < who(refit.train)
            assert len(who(refit.train)) == pytest.approx(fraction * (patients - len(tested)), abs=2)
            smaller = who(refit.train)
            for split, name in plan.inner_folds(outer, fraction):
                assert who(split.train) | who(split.held_out[name]) == who(refit.train)
                assert not who(split.train) & who(split.held_out[name])


def test_folds_and_fractions_keep_the_class_balance():
    samples = samples_of(200, classes="aab")
    table = folds_table(samples, plan_folds(samples, study_of(label_fractions=FRACTIONS)))
    rare = table["label"] == "b"
    assert np.ptp(rare.groupby(table["outer"]).sum()) <= 2
    assert rare[table["min_fraction"] == 0.6].mean() == pytest.approx(rare.mean(), abs=0.04)


def test_repeats_redraw_the_folds_and_the_rankings():
    samples = samples_of(60)
    table = folds_table(samples, plan_folds(samples, study_of(folds={"repeats": 2}, label_fractions=[0.6])))
    first, second = (table[table["repeat"] == repeat] for repeat in (0, 1))
    assert (first["outer"] != second["outer"]).mean() > 0.5
    assert (first["min_fraction"] != second["min_fraction"]).mean() > 0.2


def test_the_papers_split_is_by_patient_and_stratified():
    samples = samples_of(200, classes="aabc", most=1)
    table = folds_table(samples, plan_folds(samples, study_of(folds={"split": "7:1:2"})))
    assert table["part"].value_counts().to_dict() == {"train": 140, "test": 40, "validation": 20}
    assert table["outer"].notna().equals(table["part"] == "test")
    shares = pd.crosstab(table["part"], table["label"], normalize="columns")
    assert np.allclose(shares.loc["test"], 0.2, atol=0.02)


def test_own_folds_are_kept_however_a_spreadsheet_wrote_them():
    samples = samples_of(30, most=1).assign(fold=["1", "2", "10", "1.0", "02", "10,0"] * 5)
    assert FoldPlan(samples, study_of(), 0).fold.tolist() == [0, 1, 2] * 10
    with pytest.raises(InputError, match=r"`folds\.outer` is 5, but the `fold` column holds 3"):
        FoldPlan(samples, study_of(folds={"outer": 5}), 0)


def test_own_folds_that_split_a_patient_are_refused_by_name():
    samples = samples_of(30, most=1).assign(fold=["0", "1", "2"] * 10)
    samples.loc[4, "patient"] = "0003"
    with pytest.raises(InputError, match=r"'0003' \(folds 0, 1\)"):
        FoldPlan(samples, study_of(), 0)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rare", "sections", "message"),
    [
        (3, {}, "Class 'b' has 3 patients for the 5 outer folds"),
        (5, {"folds": {"inner": 5}}, "Class 'b' has 4 patients for the 5 inner folds"),
        (5, {"label_fractions": [0.2, 1]}, "Class 'b' has 5 patients in all and 0 in .* fraction 0.2"),
        (20, {"folds": {"outer": 2}}, "at least 3 outer folds"),
        (20, {"search": {"candidates": 10_000}, "folds": {"repeats": 20}}, "limit is 250,000"),
    ],
)
def test_a_plan_that_cannot_work_is_refused_before_training(rare, sections, message):
    samples = samples_of(60, most=1).assign(label=["b"] * rare + ["a"] * (60 - rare))
    study = study_of(**sections)
    with pytest.raises(InputError, match=message):
        plan_searches(study, plan_folds(samples, study))


@pytest.mark.parametrize("folds", [{"outer": 4}, {"outer": 3, "inner": 3}, {"split": [6, 2, 2], "repeats": 2}])
def test_a_unit_is_never_parted_by_a_fold_a_fraction_or_the_final_search(folds):
    samples = samples_of(180)
    units = (samples["patient"].astype(int) // 3).astype(str)
    for plan in plan_folds(samples, study_of(folds=folds, label_fractions=FRACTIONS), units.tolist()):
        for outer in [*plan.outer_folds, None]:
            for split, name in plan.inner_folds(outer, 0.6):
                for rows in (split.train, split.held_out[name]):
                    assert np.flatnonzero(units.isin(units[rows])).tolist() == rows.tolist()
        assert folds_table(samples, [plan])["unit"].tolist() == units.tolist()


def hospitals():
    samples = samples_of(30, most=1).assign(
        label=list("ab") * 15, fold=["Seoul", "bonn", "Bonn "] * 5 + ["Oslo", "Bonn", "Seoul"] * 5
    )
    return samples, study_of(data={"manifest": "unread.csv", "columns": {"fold": "hospital"}})


def test_own_folds_keep_their_names_in_the_table_and_in_errors():
    samples, study = hospitals()
    table = folds_table(samples, plan_folds(samples, study))
    assert set(zip(table["outer"], table["fold"], strict=True)) == {(0, "Bonn"), (1, "Oslo"), (2, "Seoul")}
    samples.loc[samples["fold"] == "Oslo", "label"] = "a"
    with pytest.raises(InputError, match=r"0 in (inner|outer) fold 'Oslo'.* name of another fold"):
        plan_searches(study, plan_folds(samples, study))


def test_own_folds_that_split_near_copies_are_refused_by_name():
    samples, study = hospitals()
    units = samples["patient"].replace("0001", "0000").tolist()
    with pytest.raises(InputError, match=r"(?s)`hospital` column splits 1 group.*0000, fold Seoul.*0001, fold Bonn"):
        plan_folds(samples, study, units)


def test_a_manifests_own_split_is_kept_and_its_test_part_is_only_tested():
    samples = samples_of(60, 0, "ab")
    part = samples.groupby("patient").ngroup() % 4
    samples["fold"] = part.map({0: "Test", 1: "val", 2: "train", 3: "training"})
    study = study_of(folds={"split": "column"})
    plan = FoldPlan(samples, study, 0)
    [(inner, name)], outer = plan.inner_folds(0, 1.0), plan.outer_split(0, 1.0)
    found = (inner.train, inner.held_out[name], outer.train, outer.held_out["0"])
    assert plan.outer_folds == [0]
    assert [list(rows) for rows in found] == [
        list(np.flatnonzero(own)) for own in (part > 1, part == 1, part > 0, part == 0)
    ]
    with pytest.raises(InputError, match=r"must hold train, val and test, not .*'spare'"):
        FoldPlan(samples.replace("val", "spare"), study, 0)
    with pytest.raises(InputError, match="needs a `fold` column"):
        FoldPlan(samples.drop(columns="fold"), study, 0)
