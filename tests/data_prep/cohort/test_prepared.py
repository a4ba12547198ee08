import shutil
from pathlib import Path

import pytest

from data_prep.cohort.prepared import Cohort
from data_prep.cohort.preprocessing import load_preprocessing, save_preprocessing

FORMAT_1 = Path(__file__).parents[2] / "formats/1"


@pytest.mark.parametrize(("study", "rule"), [(".", "minmax"), ("heads", "minmax"), ("images", "full_range")])
def test_a_cohort_of_format_1_saves_the_preprocessing_that_its_model_has(tmp_path, study, rule):
    cohort = Cohort.open(shutil.copytree(FORMAT_1 / study / "run/prepared", tmp_path / "prepared"))
    cohort.write_index()
    save_preprocessing(Cohort.open(cohort.folder), tmp_path / "model")
    now, released = (
        load_preprocessing(folder / "model", manifest=tmp_path, cache=tmp_path).model_dump(exclude={"template"})
        for folder in (tmp_path, FORMAT_1 / study)
    )
    assert now == released and (now["stretch"], now["intensity"]) == (True, (rule,))
