"""A study without a refit, from its file to a saved model."""

import pandas as pd
import pytest

import nestfold
from tests.in_process import command, small_cohort, small_study, without_ray_or_figures


@pytest.mark.slow
def test_the_saved_outer_model_is_the_tested_one_and_its_card_leaves_the_validation_fold_out(tmp_path):
    study, run = small_study(small_cohort(tmp_path), folds={"outer": 3, "refit": False}), tmp_path / "run"
    with without_ray_or_figures():
        command("run", study, "--out", run)
        command("finalize", run, "--outer", 2, "--out", tmp_path / "model")
    folds, tested, inner = (pd.read_csv(run / f"{name}.csv") for name in ("folds", "predictions", "inner_predictions"))
    assert f"on {(folds['outer'] == 1).sum()} samples of 4 patients" in (tmp_path / "model/model_card.md").read_text()

    files = pd.read_csv(tmp_path / "manifest.csv")[["path"]]
    files.to_csv(tmp_path / "new.csv", index=False)
    found = nestfold.predict(tmp_path / "model", tmp_path / "new.csv", tmp_path / "out", recipe=tmp_path / "own.py")
    for expected in (tested.query("outer == 2"), inner.query("outer == 2 and inner == 0")):
        again = found.set_index("sample")["p_ill"][expected["sample"]]
        assert len(expected) == 8 and again.tolist() == pytest.approx(expected["p_ill"].tolist(), abs=1e-5)
