import numpy as np
import pandas as pd
import pytest

from data_prep.errors import InputError
from orchestrator.search.columns import cells_of
from orchestrator.search.restated_labels import Outcome
from orchestrator.search.study_plan import StudyPlan
from orchestrator.study.reading import build_study
from trainables.linear.cells import read_cells

ROWS = 120
RANDOM = np.random.default_rng(0)
ILL = np.arange(ROWS) % 3 == 0
AGE = RANDOM.integers(30, 80, ROWS).astype(str).astype(object)


def but(values, changes):
    changed = np.array(values).astype(str).astype(object)
    changed[list(changes)] = list(changes.values())
    return changed


@pytest.fixture(scope="module")
def plan(tmp_path_factory):
    """The scans are empty files, so nothing here can have read one."""
    folder = tmp_path_factory.mktemp("columns")
    paths = [f"{row:03d}.png" for row in range(ROWS)]
    for path in paths:
        (folder / path).touch()

    def planned(columns, **cells):
        roles = {"path": paths, "patient": [f"P{row}" for row in range(ROWS)], "Outcome": np.where(ILL, "ill", "well")}
        pd.DataFrame({**roles, "Age at Scan": AGE, **cells}).to_csv(folder / "manifest.csv", index=False)
        data = {"manifest": str(folder / "manifest.csv"), "positive": "ill", "columns": {"label": "Outcome"}}
        return StudyPlan.of(build_study({"data": data, "methods": {"m": {"recipe": "table", "columns": columns}}}))

    return planned


def test_one_name_stands_for_a_list_in_any_spelling_and_strength_is_searched(plan):
    method = plan("age_at_scan").study.methods["m"]
    assert method.settings["columns"] == ["age_at_scan"] and len(method.ranges["strength"].values) == 6


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        (["age"], "no column 'age'. Did you mean 'Age at Scan'"),
        ("a, b", r"in brackets: \[a, b\]"),
        (["label"], "is the label itself"),
        (["outcome"], "is the label itself"),
        (["Patient"], "patients' id"),
        (["path"], "names files"),
        ([], "`columns`|no method|methods"),
        ([True], "in quotes"),
        (["original_*"], r"no column 'original_\*'"),
    ],
)
def test_wrong_names(plan, columns, message):
    with pytest.raises(InputError, match=message):
        plan(columns)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (but(AGE, {3: "45 y"}), "'45 y' in row 5"),
        (but(AGE, {3: "<1"}), "'<1' in row 5"),
        (but(AGE, {3: "12; 15"}), "'12; 15' in row 5. Where a sample has several rows"),
        (but(AGE, {0: "1.234,5", 1: "2.345"}), "'2.345' in row 3"),
        (AGE + " y", "holds numbers"),
        (but(np.arange(ROWS) % 5, {7: "pending"}), "'pending' in row 9"),
        (but(AGE, {0: "1,234"}), "'1,234' in row 2, where ',' may mark"),
        (but(AGE, {0: "1,5", 1: "1.234"}), "'1.234' in row 3"),
        (but(AGE, {0: "999"}), "'999' in row 2.*code for a gap"),
        (["NA"] * ROWS, "no value"),
        ([f"A{row}" for row in range(ROWS)], "as an id"),
        (RANDOM.permutation(ROWS), "as an id"),
        (ILL, "one value for each class"),
        (but(ILL, {0: "False"}), "restates the label"),
        (but(ILL, dict.fromkeys(range(30), "")), "restates the label"),
        (np.where(ILL, "cancer ", "cyst ") + RANDOM.choice(list("abcde"), ROWS), "its value tells 'ill'"),
        (ILL + RANDOM.random(ROWS), "one threshold"),
        (np.where(ILL, "", AGE), "whether it is filled in"),
        (np.where(ILL & (np.arange(ROWS) < 90), AGE, "n/a"), "filled in only for 'ill'"),
    ],
)
def test_refused_cells(plan, cells, message):
    with pytest.raises(InputError, match=f"methods.m.columns: 'own' .*{message}"):
        plan(["own"], own=cells)


def test_points_beside_decimal_commas_may_mark_thousands(plan):
    counts, sizes = AGE + ".400", AGE + ",5"
    assert plan(["counts"], counts=counts).searches
    assert plan(["counts", "sizes"], counts=but(counts, {0: "0.125"}), sizes=sizes).searches
    with pytest.raises(InputError, match=r"'counts' has '\d+\.400' in row 2"):
        plan(["counts", "sizes"], counts=counts, sizes=sizes)


def test_a_code_for_gaps_is_refused_in_new_cases_too(tmp_path):
    with pytest.raises(InputError, match=r"'age' has '999' in sample c"):
        cells_of(pd.DataFrame({"sample": list("abc"), "age": ["50", "61", "999"]}), ["Age"], tmp_path)


def test_honest_columns_pass(plan):
    risk = RANDOM.normal(size=ROWS) + 2.3 * ILL
    cells = {
        "diameter": [f"{size:.2f}".replace(".", ",") for size in np.exp(risk)],
        "birads": np.array(["2", "3", "4a", "4b", "4c", "5"])[np.digitize(risk, [-0.5, 0.3, 1, 1.7, 2.5])],
        "nodes": RANDOM.choice(["0", "1", "2", "3", ">3"], ROWS),
        "age band": RANDOM.choice([f"{low}-{low + 4}" for low in range(20, 90, 5)], ROWS),
        "floor": np.where(~ILL & (np.arange(ROWS) < 100), 0, RANDOM.random(ROWS)),
        "sign": np.where(ILL & (np.arange(ROWS) < 90), "yes", ""),
        "original_glcm_Id": RANDOM.random(ROWS),
        "age at diagnosis": AGE,
        "histology": RANDOM.choice(["ductal", "lobular", "other"], ROWS),
        "skin fold": but(AGE, {0: "not available", 1: ""}),
    }
    assert plan(list(cells), **cells).searches


def test_a_record_of_the_diagnosis_is_told_from_a_rating_by_its_header(plan):
    how = np.where(~ILL & (np.arange(ROWS) < 60), "follow-up", "biopsy")
    with pytest.raises(InputError, match=r"'Verification' restates the label.* 40 patients .* only 'well' has"):
        plan(["verification"], Verification=how)
    assert plan(["advice"], advice=how).searches


def test_a_pattern_is_replaced_by_the_names_that_it_matches(plan):
    def named(columns):
        return plan(columns, **cells).study.methods["m"].settings["columns"]

    headers = ["original_size [mm]", "Original-Mean", "wavelet_mean", "T2*", "T2", "D", "d"]
    cells = {header: RANDOM.random(ROWS) for header in headers}
    assert named("ORIGINAL *") == ["Original-Mean", "original_size [mm]"]
    assert named(["original_m*", "*_mean", "*[mm]"]) == ["Original-Mean", "wavelet_mean", "original_size [mm]"]
    assert named({"choice": ["t2*", "w*"]}).values == (["t2*"], ["wavelet_mean"])
    assert named("*") == sorted([*headers, "Age at Scan"])
    assert named(["D", "d", "t2", "T2"]) == ["D", "d", "T2"]
    with pytest.raises(InputError, match="'original_copy' restates the label"):
        plan("original_*", original_copy=ILL, **cells)


def restated(values, labels, patients=None, positive="1"):
    texts = np.array(values).astype(str).astype(object)
    patients = pd.Series(range(len(texts)) if patients is None else patients)
    return Outcome(pd.Series(labels).astype(str), patients, positive).restated_by(texts, read_cells(texts))


def test_chance_refuses_nothing_in_small_cohorts():
    generator = np.random.default_rng(1)
    for patients in (6, 12, 24, 40):
        labels = np.arange(patients) % 2
        for _ in range(20):
            strong = generator.normal(size=patients) + 2 * labels
            for values in (strong, strong.round(), generator.integers(0, 2, patients)):
                assert not restated(values, labels)
    many_slices = np.repeat(np.arange(8), 40)
    assert not restated(many_slices + generator.random(320), (many_slices > 3).astype(int), many_slices)


def test_the_label_s_own_words_are_refused_in_any_cohort():
    assert restated(["Ill", "WELL"] * 3, ["ill", "well"] * 3, positive="ill")


@pytest.mark.parametrize("codes", [["1", "0"], ["M", "B"], ["x", ""]])
def test_a_recoding_is_refused_from_five_patients_a_class(codes):
    assert restated(codes * 5, ["ill", "well"] * 5, positive="ill")
    assert not restated(codes * 4, ["ill", "well"] * 4, positive="ill")


def test_gaps_do_not_hide_a_recoding():
    assert restated(["M", "B"] * 5 + ["", ""], ["ill", "well"] * 6, positive="ill")


def test_one_of_three_classes_given_away_is_enough():
    labels = np.arange(90) % 3
    assert "tells '1'" in restated(np.where(labels == 1, 5, np.arange(90) // 3 % 2 * 10), labels, positive=None)


def test_a_rating_from_which_the_label_was_made():
    labels, generator = (np.arange(600) < 200).astype(int), np.random.default_rng(0)
    rating = np.where(np.arange(600) < 150, generator.integers(4, 6, 600), generator.integers(1, 4, 600))
    assert "'4', '5', and no other row" in restated(rating, labels)
    assert not restated(np.where(np.arange(600) % 50 == 0, 5, rating), labels)
