import shutil
from pathlib import Path

import pytest

from data_prep.cohort.prepared import Cohort
from data_prep.cohort.preprocessing import save_preprocessing

FORMAT_1 = Path(__file__).parents[2] / "formats/1"


@pytest.mark.parametrize("study", [".", "heads", "images"])
def test_the_index_and_the_preprocessing_of_format_1_are_written_again_as_they_were(tmp_path, study):
    original = FORMAT_1 / study
    cohort = Cohort.open(shutil.copytree(original / "run/prepared", tmp_path / "prepared"))
    (cohort.folder / "cohort.json").unlink()
    cohort.write_index()
    save_preprocessing(cohort, tmp_path / "model")
    assert (cohort.folder / "cohort.json").read_bytes() == (original / "run/prepared/cohort.json").read_bytes()
    assert (tmp_path / "model/preprocessing.json").read_bytes() == (original / "model/preprocessing.json").read_bytes()
