import pytest

from data_prep.errors import InputError
from nestfold.side_by_side import run_side_by_side
from orchestrator.commands.demo import write_demo
from orchestrator.search.study_plan import StudyPlan
from orchestrator.study.reading import load_study


@pytest.mark.slow
def test_a_second_demo_resumes_its_own_study_and_spares_a_users(tmp_path):
    study_file = write_demo("endoscopy", tmp_path)
    assert StudyPlan.of(load_study(study_file)).searches
    edited = study_file.read_text() + "# edited\n"
    study_file.write_text(edited)
    assert write_demo("endoscopy", tmp_path).read_text() == edited
    study_file.write_text("note: my own\n")
    with pytest.raises(InputError, match="not the demo's"):
        write_demo("endoscopy", tmp_path)


def test_commands_side_by_side_speak_in_order_and_a_failure_is_the_status(capfd, tmp_path):
    assert run_side_by_side([["demo", "--help"], ["status", str(tmp_path)], ["init", "--help"]]) == 2
    said, warned = capfd.readouterr()
    assert said.index("synthetic cohorts") < said.index("--minutes") and str(tmp_path) in warned


def test_a_cohort_folder_of_the_users_is_left_alone(tmp_path):
    (tmp_path / "cohort").mkdir()
    (tmp_path / "cohort/sinuses.csv").write_text("mine")
    with pytest.raises(InputError, match=r"cohort/sinuses\.csv"):
        write_demo("mri", tmp_path)
    assert [file.read_text() for file in tmp_path.rglob("*") if file.is_file()] == ["mine"]
