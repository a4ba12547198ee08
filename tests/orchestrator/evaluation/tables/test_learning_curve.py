import numpy as np
import pandas as pd
import pytest

from orchestrator.evaluation.cases import Arm, Results
from orchestrator.evaluation.scored import Scored
from orchestrator.evaluation.tables.learning_curve import learning_curve_tables
from orchestrator.report.text.learning_curve import curve_answers
from orchestrator.study.report_settings import ReportSettings
from tests.orchestrator.evaluation.curve_simulations import coverage
from tests.orchestrator.evaluation.synthetic import cases_and_arm, probabilities, shared_noise

FRACTIONS = (0.25, 0.5, 1.0)


def analysed(skills, fractions=FRACTIONS, **design):
    generator = np.random.default_rng(0)
    cases, _ = cases_and_arm(generator, **design)
    noise = shared_noise(generator, cases.rows, 2)
    arms = [
        Arm(name, fraction, probabilities(generator, cases.rows, skill=skill, noise=noise))
        for name, each in skills.items()
        for fraction, skill in zip(fractions, each, strict=True)
        if skill is not None
    ]
    results = Results(cases, arms, arms[0].method, pd.DataFrame(), ReportSettings(resamples=200))
    tables = learning_curve_tables(Scored.of(results))
    return tables, curve_answers(results, tables["label_answers"])


def test_clear_curves_answer_both_questions():
    skills = {"base": (0.4, 0.75, 1), "twice": (0.75, 1, 1.2), "strong": (4, 4, 4), "weak": (0.1, 0.1, 0.1)}
    tables, text = analysed(skills, patients=1500)
    for _, curve in tables["learning_curve"].groupby(["method", "metric"]):
        assert curve["fraction"].tolist() == [*FRACTIONS, 2] and curve["fitted"].is_monotonic_increasing
        assert (curve["ci_low"] <= curve["fitted"]).all() and curve["ci_high"].between(curve["fitted"], 1).all()
    answers = tables["label_answers"].query("metric == 'auroc'").set_index("method")
    assert answers["fraction_to_match"]["twice"] == pytest.approx(0.5, abs=0.1)
    for said in (
        "“twice” needed 4",
        "would raise the AUROC of “base” by",
        "“strong” needed at most 25% of the labels to match",
        "would add little to the AUROC of “strong”",
        "Even with twice the labels, “weak” would not match",
    ):
        assert said in text


def test_falling_scores_of_few_patients_give_no_certainty_and_name_a_better_study():
    tables, text = analysed({"base": (1.1, 1, 0.9), "alike": (1, 1, 1)}, patients=40)
    row = tables["label_answers"].iloc[0]
    assert row["gain"] == 0 and row["next_gain_width"] < row["gain_ci_high"]
    assert "cannot say whether twice as many labels" in text and "cannot say how many labels “alike”" in text
    assert "at label fractions 0.2, 0.25, 0.5, 1, with 3 repeats" in text


def test_a_study_of_small_fractions_says_nothing_of_twice_all_the_labels():
    _, text = analysed({"base": (0.4, 0.75, 1)}, fractions=(0.01, 0.05, 0.1), patients=200)
    assert "No model had over 10% of the labels" in text and "Twice as many" not in text


def test_a_baseline_with_all_the_labels_only_can_be_matched():
    tables, text = analysed({"base": (None, None, 1), "twice": (0.75, 1, 1.2)}, patients=1500)
    [row] = tables["label_answers"].query("metric == 'auroc'").itertuples()
    assert row.method == "twice" and 0.25 < row.match_ci_low < 0.5 < row.match_ci_high < 1
    assert "to match the AUROC that the baseline “base” had with all the labels" in text


def test_a_baseline_that_never_had_all_the_labels_is_not_said_to_be_matched_there():
    tables, text = analysed({"base": (0.4, 0.75, None), "twice": (0.75, 1, 1.2)}, patients=100)
    assert tables["label_answers"]["fraction_to_match"].isna().all() and "match" not in text


def test_perfect_scores_keep_a_band():
    tables, _ = analysed({"perfect": (20, 20, 20)}, patients=40)
    assert (tables["learning_curve"]["ci_low"] < 0.99).all()


@pytest.mark.slow
def test_intervals_hold_the_true_curve_of_retrained_classifiers():
    found, _ = coverage(30)
    assert found[["band at 100%", "band at 200%", "gain", "labels to match", "one baseline score"]].min() >= 0.85
    assert found["width of the gain's interval"] < 0.06
