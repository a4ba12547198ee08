"""An outer fold's model comes from the run folder's own files. tests/studies trains final models."""

import shutil
from pathlib import Path

import pytest

from data_prep.errors import InputError
from orchestrator.commands.finalize import finalize
from orchestrator.observer import Observer

RELEASED = Path(__file__).parents[2] / "formats/1/own_recipe/run"


@pytest.mark.parametrize(
    ("emptied", "outer", "message"),
    [
        (None, 3, r"--outer is 3, and this run's outer folds are \[0, 1, 2\]"),
        ("outer_fits.csv", 0, r"outer_fits\.csv lacks smoothed's fold 0"),
        ("inner_predictions.csv", 0, r"inner_predictions\.csv lacks smoothed's fold 0"),
        ("recipes/*/own.py", 0, "is not the recipe that ran"),
    ],
)
def test_no_model_is_saved_from_a_folder_that_lacks_a_part_of_it(tmp_path, emptied, outer, message):
    run = shutil.copytree(RELEASED, tmp_path / "run")
    for file in run.glob(emptied) if emptied else ():
        file.write_text(file.read_text().splitlines()[0])
    with pytest.raises(InputError, match=message):
        finalize(run, "smoothed", tmp_path / "model", Observer(), outer=outer)
    assert not (tmp_path / "model").exists()


def test_no_model_is_saved_from_samples_that_the_study_did_not_run_on(tmp_path):
    index = shutil.copytree(RELEASED, tmp_path / "run") / "prepared/cohort.json"
    index.write_text(index.read_text().replace('"ill", "well"', '"well", "ill"'))
    with pytest.raises(InputError, match="is not what the study ran on"):
        finalize(tmp_path / "run", "smoothed", tmp_path / "model", Observer(), outer=0)
