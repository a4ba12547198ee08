import numpy as np
import pytest

from data_prep.errors import InputError
from orchestrator.evaluation.inputs.run_results import run_results
from orchestrator.evaluation.inputs.saved_run import SavedRun
from tests.orchestrator.evaluation.synthetic import edit_table


def test_thresholds_calibration_and_the_choice_of_method_ignore_the_test_labels(run):
    before = run_results(SavedRun(run))
    for name in ("folds", "predictions"):
        edit_table(run, name, lambda rows: rows.assign(label=np.where(rows["label"] == "normal", "anomaly", "normal")))
    after = run_results(SavedRun(run))
    assert (before.cases.labels != after.cases.labels).all()
    for first, second in zip(before.arms, after.arms, strict=True):
        assert first.decided.thresholds == second.decided.thresholds
        assert (first.decided.probabilities == second.decided.probabilities).all()
    assert (before.inner_choice[1].probabilities == after.inner_choice[1].probabilities).all()


def test_each_fold_takes_the_method_with_the_best_inner_score(run):
    def favour(rows):
        winner = (rows["method"] == "plain") == (rows["outer"] == 2)
        return rows.assign(p_anomaly=np.where(winner, rows["label"] == "anomaly", 0.5))

    edit_table(run, "inner_predictions", favour)
    results = run_results(SavedRun(run))
    in_fold = (results.cases.rows["outer"] == 2).to_numpy()[:, None]
    expected = np.where(in_fold, results.arm("plain", 1).probabilities, results.arm("better", 1).probabilities)
    assert (results.inner_choice[1].probabilities == expected).all()


def test_inner_predictions_of_test_patients_are_refused(run):
    edit_table(run, "inner_predictions", lambda rows: rows.assign(outer=(rows["outer"] + 1) % 5))
    with pytest.raises(InputError, match="holds test patients"):
        run_results(SavedRun(run))
