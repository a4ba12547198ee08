import pandas as pd
import pytest

from data_prep.errors import InputError
from tests.orchestrator.evaluation.shortcuts import read
from tests.orchestrator.evaluation.synthetic import CLEAN, TWO, predictions_table, with_cell


@pytest.mark.parametrize(
    ("table", "options"),
    [
        (CLEAN, {"sep": ";", "decimal": ",", "encoding": "utf-16"}),
        (CLEAN.sample(frac=1, random_state=0), {}),
        (CLEAN.rename(columns=str.upper).rename(columns={"OUTER": "Fold"}), {}),
        (with_cell(CLEAN, "label", CLEAN["label"][0].upper() + " "), {"positive": "Anomaly"}),
        (CLEAN.drop(columns="p_normal"), {"positive": None}),
        (CLEAN.rename(columns={"method": "Model"}).assign(split="test"), {}),
        (with_cell(CLEAN.assign(part="valve", job="nurse", is_test=1), "job", "train driver"), {}),
        (CLEAN.drop(columns=["p_anomaly", "fraction", "repeat"]), {}),
        (CLEAN.assign(fraction="100%", outer=CLEAN["outer"].map({0: "east", 1: "west"})), {}),
    ],
)
def test_other_spellings_of_a_file_are_the_same_predictions(tmp_path, table, options):
    clean, other = read(tmp_path, CLEAN), read(tmp_path, table, **options)
    pd.testing.assert_frame_equal(other.cases.rows, clean.cases.rows)
    assert (other.cases.classes, other.cases.positive, len(other.cases.folds)) == (list(TWO), 0, 2)
    assert other.arm("better", 1).probabilities == pytest.approx(clean.arm("better", 1).probabilities)


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (with_cell(CLEAN, "outer", 7), {}, r"rows \[2, 3\]: patient 'PAT00000'.*one outer fold"),
        (pd.concat([CLEAN, CLEAN[:1]]), {}, r"rows \[2, 82\].*two predictions"),
        (CLEAN[:-3], {}, "'better' at fraction 1 lacks 3 of the 40 cases"),
        (with_cell(CLEAN, "label", "normal" if CLEAN["label"][0] == "anomaly" else "anomaly"), {}, "has one label"),
        (with_cell(CLEAN, "patient", "other"), {}, "belongs to one patient"),
        (with_cell(CLEAN, "p_anomaly", 3.2), {}, "row 2: p_anomaly is '3.2', not a probability"),
        (with_cell(CLEAN, "p_anomaly", "nan"), {}, "row 2: p_anomaly is 'nan'"),
        (with_cell(CLEAN, "p_anomaly", ""), {}, "row 2: p_anomaly is ''"),
        (CLEAN.assign(p_normal=CLEAN["p_normal"] / 2), {}, "add up to"),
        (with_cell(CLEAN, "label", "cyst", 3), {}, "row 5: the label 'cyst' has no column p_cyst"),
        (with_cell(CLEAN, "label", ""), {}, "row 2: the label is empty"),
        (CLEAN.assign(label="normal"), {}, "only the label 'normal'"),
        (CLEAN.assign(fraction=60), {}, "the fraction '60'"),
        (CLEAN.assign(outer=CLEAN["patient"]), {}, "leave-one-out"),
        (CLEAN.assign(P_Normal=0.5), {}, "for the same class"),
        (CLEAN.drop(columns="patient"), {}, "--one-row-per-patient"),
        (CLEAN.drop(columns="sample"), {}, "needs a sample column"),
        (CLEAN.drop(columns="label"), {}, "there is no label column"),
        (CLEAN.replace({"patient": {"PAT00001": "pat00000"}}), {}, "may be one person"),
        (with_cell(CLEAN.assign(Split="test"), "Split", "Train"), {}, "'Split' marks 1 rows as training or val"),
        (with_cell(CLEAN.assign(split="test"), "split", "val", 3), {}, r"validation data, such as row 5 \('val'\)"),
        (with_cell(CLEAN.assign(Usage="Hold-out"), "Usage", "Validation set"), {}, "'Usage' marks 1 rows"),
        (CLEAN.assign(outer=CLEAN["outer"].map({0: "dev", 1: "test"})), {}, "'outer' marks 40 rows"),
        (with_cell(CLEAN.assign(is_val=0), "is_val", 1), {}, "'is_val' marks 1 rows"),
        (with_cell(CLEAN.assign(isTest=True), "isTest", False), {}, "'isTest' marks 1 rows"),
        (CLEAN[:0], {}, "no rows"),
        (CLEAN, {"positive": None}, "pass --positive"),
        (CLEAN, {"positive": "cyst"}, "'cyst' is not a class"),
        (CLEAN, {"baseline": "best"}, "not one of the methods"),
        (CLEAN, {"subgroups": ["patient"]}, "not a column that can form subgroups"),
        (CLEAN.assign(site=CLEAN["method"]), {"subgroups": ["Site"]}, "one subgroup"),
        (predictions_table(classes=("a", "b", "c")), {}, "--positive is for two classes"),
        (predictions_table([f"m{i}" for i in range(201)], patients=4, folds=1), {}, "the limit is 200"),
    ],
)
def test_predictions_that_would_give_a_wrong_figure_are_refused(tmp_path, table, options, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, table, **options)


def test_ids_and_labels_that_look_like_numbers_or_gaps_stay_text(tmp_path):
    table = pd.DataFrame({"patient": ["007", "07", "7"], "label": ["None", "NA", "NA"], "p_NA": [0.1, 0.8, 0.7]})
    cases = read(tmp_path, table, positive=None).cases
    assert (cases.patient_count, cases.classes, cases.positive) == (3, ["NA", "None"], 0)


@pytest.mark.parametrize("positive", ["anomaly", "tumour"])
def test_a_tie_goes_to_the_positive_class_however_it_is_spelt(tmp_path, positive):
    table = pd.DataFrame({"patient": [1, 2], "label": [positive, "normal"], f"p_{positive}": [0.5, 0.4]})
    results = read(tmp_path, table, positive=None)
    assert (results.arms[0].chosen == results.cases.labels).all()
