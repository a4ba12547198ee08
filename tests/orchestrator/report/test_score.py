import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from data_prep.errors import InputError
from orchestrator.evaluation.performance import per_patient_table
from orchestrator.evaluation.predictions_file import read_predictions
from orchestrator.evaluation.readers import check_readers, read_answers
from orchestrator.evaluation.subgroups import group_names
from orchestrator.report.build import score_external, score_file
from orchestrator.report.output import Output
from orchestrator.study.report_settings import ReportSettings
from tests.orchestrator.evaluation.synthetic import TWO, predictions_table, readers_table

CLEAN = predictions_table(patients=20, folds=2)


def read(tmp_path, table, positive="anomaly", baseline=None, subgroups=(), one_row=False, **saving):
    table.to_csv(tmp_path / "predictions.csv", index=False, **saving)
    settings = ReportSettings(subgroups=list(subgroups))
    return read_predictions(tmp_path / "predictions.csv", positive, baseline, settings, one_row)


def with_cell(table, column, value, row=0):
    table = table.reset_index(drop=True).astype({column: object})
    table.loc[row, column] = value
    return table


@pytest.mark.parametrize(
    ("table", "options"),
    [
        (CLEAN, {"sep": ";", "decimal": ",", "encoding": "utf-16"}),
        (CLEAN.sample(frac=1, random_state=0), {}),
        (CLEAN.rename(columns=str.upper).rename(columns={"OUTER": "Fold"}), {}),
        (with_cell(CLEAN, "label", CLEAN["label"][0].upper() + " "), {"positive": "Anomaly"}),
        (CLEAN.drop(columns="p_normal"), {"positive": None}),
        (CLEAN.rename(columns={"method": "Model"}).assign(split="test"), {}),
        (CLEAN.drop(columns=["p_anomaly", "fraction", "repeat"]), {}),
        (CLEAN.assign(fraction="100%", outer=CLEAN["outer"].map({0: "east", 1: "west"})), {}),
    ],
)
def test_other_spellings_of_a_file_are_the_same_predictions(tmp_path, table, options):
    clean, other = read(tmp_path, CLEAN), read(tmp_path, table, **options)
    pd.testing.assert_frame_equal(other.cases.rows, clean.cases.rows)
    assert (other.cases.classes, other.cases.positive, other.test_to_train) == (list(TWO), 0, 1)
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
        (with_cell(CLEAN.assign(Split="test"), "Split", "Train"), {}, "'Split' marks some rows as training data"),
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


@pytest.mark.parametrize(("low", "high"), [(1990, 2023), (150, 195), (36.1, 38.9), (18, 90), (0.001, 0.004)])
def test_a_measurement_is_cut_into_thirds_at_any_scale(low, high):
    values = pd.Series(np.linspace(low, high, 300)).astype(str)
    assert group_names(values, values).value_counts().tolist() == pytest.approx([100] * 3, abs=20)


def test_the_least_file_is_scored_beside_the_users_own_files(tmp_path):
    own = CLEAN.query("method == 'plain'")
    table = pd.DataFrame({"label": (own["label"] == "anomaly").astype(int), "p_1": own["p_anomaly"]})
    table.to_csv(tmp_path / "predictions.csv", index=False)
    (tmp_path / "tables").mkdir()
    (tmp_path / "tables" / "mine.csv").write_text("mine")
    report = score_file(tmp_path / "predictions.csv", tmp_path, one_row_per_patient=True, resamples=100)
    assert f"AUROC {roc_auc_score(table['label'], table['p_1']):.3f}" in report.headline
    assert "no patient ids" in report.html.read_text()
    assert (tmp_path / "tables" / "mine.csv").read_text() == "mine"

    (tmp_path / "tables" / "results.md").write_text("edited")
    with pytest.raises(InputError, match=r"edited since.*\n  tables/results.md$"):
        score_file(tmp_path / "predictions.csv", tmp_path, one_row_per_patient=True, resamples=100)
    assert (tmp_path / "tables" / "results.md").read_text() == "edited"


@pytest.mark.parametrize(("name", "message"), [("report.html", "did not write"), ("run.json", "is a run folder")])
def test_someone_elses_folder_is_refused(tmp_path, name, message):
    (tmp_path / name).write_text("mine")
    with pytest.raises(InputError, match=message):
        score_file(tmp_path / "predictions.csv", tmp_path)


def test_only_unedited_files_of_an_earlier_report_are_cleared_away(tmp_path):
    Output(tmp_path).write({"tables/old.csv": b"1", "tables/edited.csv": b"1"}, {}, "", None)
    (tmp_path / "tables" / "edited.csv").write_text("2")
    Output(tmp_path).write({"tables/new.csv": b"1"}, {}, "", None)
    assert sorted(file.name for file in (tmp_path / "tables").iterdir()) == ["edited.csv", "new.csv"]


def test_an_external_validation_uses_the_saved_threshold(tmp_path):
    rows = CLEAN.query("method == 'plain'")
    decision = {"calibration": {"slope": 1.0, "intercept": 0.0}, "threshold": 0.8}
    options = {"method": "saved", "classes": list(TWO), "positive": "anomaly", "notes": ["Another hospital."]}
    report = score_external(rows, tmp_path, decision=decision, **options)
    tuned = report.tables["thresholds"].query("rule == 'tuned threshold' and metric == 'sensitivity'")
    assert tuned["mean"].item() == pytest.approx((rows.query("label == 'anomaly'")["p_anomaly"] >= 0.8).mean())
    assert "Another hospital." in report.html.read_text()


@pytest.mark.parametrize(("classes", "positive"), [(["a", "b"], "a"), (["a", "b", "c"], None)])
def test_an_external_set_may_lack_a_class(tmp_path, classes, positive):
    rows = predictions_table(["m"], classes=classes).query("label != 'a'")
    report = score_external(rows, tmp_path, method="m", classes=classes, positive=positive, decision=None, notes=[])
    assert np.isnan(report.tables["summary"].set_index("metric").loc["auroc", "mean"])
    assert "reached accuracy" in report.headline
    assert "No held-out sample is labelled “a”" in report.html.read_text()


ANSWERS = readers_table(CLEAN)


def test_readers_answers_are_matched_whatever_their_spelling(tmp_path):
    ANSWERS.to_csv(tmp_path / "clean.csv", index=False)
    typed = with_cell(ANSWERS.assign(answer=ANSWERS["answer"].str.title()), "reader", "r1")[::-1]
    typed.rename(columns={"group": "Seniority"}).to_excel(tmp_path / "typed.xlsx", index=False)
    pd.testing.assert_frame_equal(*(read_answers(tmp_path / name, CLEAN, TWO) for name in ("clean.csv", "typed.xlsx")))


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (with_cell(ANSWERS, "sample", "nobody"), "row 2: 'nobody' is not a sample"),
        (with_cell(ANSWERS, "answer", "unsure"), "row 2: the answer 'unsure' is none of the classes"),
        (with_cell(ANSWERS, "answer", ""), "row 2: the answer is empty"),
        (with_cell(ANSWERS, "group", "senior"), "one group"),
        (pd.concat([ANSWERS, ANSWERS[:1]]), "more than once"),
        (ANSWERS.drop(columns="reader"), "no reader column"),
        (ANSWERS.rename(columns={"answer": "label"}), "no answer column"),
    ],
)
def test_a_bad_readers_file_is_refused(tmp_path, table, message):
    table.to_csv(tmp_path / "readers.csv", index=False)
    with pytest.raises(InputError, match=message):
        check_readers(tmp_path / "readers.csv", CLEAN, TWO)


def test_a_subgroup_that_lacks_a_class_is_scored_on_those_that_it_has(tmp_path):
    generator, classes = np.random.default_rng(0), ["a", "b", "c"]
    labels = np.array([*"abc" * 10, *"ac" * 15, *"b" * 12])
    scores = generator.dirichlet([1, 1, 1], len(labels))
    table = pd.DataFrame(scores, columns=["p_a", "p_b", "p_c"]).assign(
        label=labels, patient=range(len(labels)), site=["all"] * 30 + ["two"] * 30 + ["one"] * 12
    )
    table.to_csv(tmp_path / "predictions.csv", index=False)
    report = score_file(tmp_path / "predictions.csv", tmp_path / "out", subgroups=["site"])
    found = report.tables["subgroups"].set_index(["group", "metric"])
    for site, rows in table.groupby("site"):
        present = sorted(set(rows["label"]))
        areas = [roc_auc_score(rows["label"] == c, rows[f"p_{c}"]) for c in present if len(present) > 1] or [np.nan]
        right = np.array(classes)[scores[rows.index].argmax(1)] == rows["label"]
        assert found.loc[(site, "auroc"), "mean"] == pytest.approx(np.mean(areas), nan_ok=True)
        assert found.loc[(site, "accuracy"), ["mean", "classes"]].tolist() == pytest.approx(
            [right.mean(), len(present)]
        )


@pytest.mark.parametrize("positive", ["anomaly", "tumour"])
def test_a_patients_tied_mean_goes_to_the_positive_class_too(tmp_path, positive):
    columns = {"patient": [1, 1, 2, 2], "label": [positive] * 2 + ["normal"] * 2, "sample": list("abcd")}
    results = read(tmp_path, pd.DataFrame({**columns, f"p_{positive}": [0.25, 0.75, 0.1, 0.2]}), positive=None)
    assert per_patient_table(results).values.set_index("metric")["mean"]["accuracy"] == 1
