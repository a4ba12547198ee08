"""How jobs choose a head and when they end, short of starting Ray. tests/hosts/test_slurm.py runs the whole."""

import errno
import fcntl
import json
from dataclasses import replace

import pytest

from data_prep.errors import InputError
from orchestrator.commands import join as joining
from orchestrator.commands.join import Job
from orchestrator.errors import StudyFailed
from orchestrator.execution import head_election
from orchestrator.execution.head_election import Heads, Notice
from orchestrator.observer import Observer
from orchestrator.storage.run_folder import RunFolder
from tests.cohorts import TINY_RESNET, study_file

LEADING = Notice("job 7_1", "7", "a study", address="127.0.0.1:1", token="secret")


@pytest.fixture
def run(tmp_path):
    (tmp_path / "run/.nestfold").mkdir(parents=True)
    return tmp_path / "run"


@pytest.fixture
def submit(tmp_path, monkeypatch):
    """Make a job of an array. As the head, it notes its turn and ends as `ending` says."""
    study = study_file(tmp_path, {"net": TINY_RESNET})
    monkeypatch.setattr(joining, "LOOK_SECONDS", 0.01)

    def submit(array, ending=0):
        def run_as_head(job, number, notice):
            submit.turns.append(number)
            if isinstance(ending, int):
                return ending
            raise ending

        monkeypatch.setenv("SLURM_ARRAY_JOB_ID", array)
        monkeypatch.setenv("SLURM_ARRAY_TASK_ID", "1")
        monkeypatch.setattr(Job, "_run_as_head", run_as_head)
        return Job(study, tmp_path / "run", [], None, Observer())

    submit.turns = []
    return submit


def lead(run, number, notice):
    assert Heads(run).claim(number)
    Heads(run).post(number, notice)


@pytest.mark.parametrize("left_behind", ["its notice", "nothing", "half a notice"])
def test_a_killed_head_is_replaced_after_its_silence(submit, run, monkeypatch, left_behind):
    lead(run, 1, LEADING)
    notice = run / ".nestfold/heads/1/notice.json"
    if left_behind == "nothing":
        notice.unlink()
    elif left_behind == "half a notice":
        notice.write_text(notice.read_text()[:20])
    monkeypatch.setattr(head_election, "SILENCE_SECONDS", 0.1)
    assert submit("8").work() == 0 and submit.turns == [2]


@pytest.mark.parametrize("status", [1, 2])
def test_a_failure_ends_its_array_and_not_the_next_submission(submit, status):
    assert submit("7", status).work() == status
    with pytest.raises(StudyFailed, match="the log of job 7_1"):
        submit("7").work()
    assert submit.turns == [1]
    assert submit("8").work() == submit("8").work() == 0
    assert submit.turns == [1, 2]


@pytest.mark.parametrize("ending", [KeyboardInterrupt(), -9, 130])
def test_a_head_that_is_stopped_hands_over_at_once_and_leaves_no_token(submit, run, ending):
    with pytest.raises((KeyboardInterrupt, StudyFailed)):
        submit("7", ending).work()
    assert json.loads((run / ".nestfold/heads/1/notice.json").read_text())["token"] == ""
    assert submit("7").work() == 0 and submit.turns == [1, 2]
    with RunFolder(run).locked():
        assert RunFolder(run).running


def test_no_job_of_an_array_takes_over_with_an_edited_study(submit, tmp_path):
    with pytest.raises(KeyboardInterrupt):
        submit("7", KeyboardInterrupt()).work()
    study_file(tmp_path, {"net": TINY_RESNET}, seed=1)
    with pytest.raises(InputError, match="is not the study that job 7_1"):
        submit("7").work()
    assert submit("8").work() == 0 and submit.turns == [1, 2]


def test_a_job_does_not_join_the_head_of_another_study(submit, run, monkeypatch):
    lead(run, 1, LEADING)
    monkeypatch.setattr(joining.time, "sleep", lambda seconds: Heads(run).post(1, replace(LEADING, beat=1)))
    with pytest.raises(InputError, match="is not the study that job 7_1"):
        submit("8").work()


def test_a_plain_run_in_the_folder_is_left_alone(submit, run, monkeypatch):
    monkeypatch.setattr(joining, "SILENCE_SECONDS", 0.1)
    with RunFolder(run).locked(), pytest.raises(InputError, match="Another nestfold"):
        submit("7").work()
    assert submit.turns == []


def test_a_folder_of_the_users_own_files_is_refused_untouched(submit, tmp_path):
    (tmp_path / "run/figures").mkdir(parents=True)
    (tmp_path / "run/figures/roc.svg").write_text("mine")
    with pytest.raises(InputError, match=r"figures/roc\.svg"):
        submit("7").work()
    assert [file.name for file in (tmp_path / "run").iterdir()] == ["figures"]


@pytest.mark.filterwarnings("ignore:.*flock")
def test_a_file_system_without_flock_will_do(submit, run, monkeypatch):
    def missing(*arguments):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr(fcntl, "flock", missing)
    with pytest.raises(KeyboardInterrupt):
        submit("7", KeyboardInterrupt()).work()
    assert submit("7").work() == 0 and submit.turns == [1, 2]
    with RunFolder(run).locked():
        assert RunFolder(run).running


def test_a_mistyped_network_is_named(tmp_path):
    with pytest.raises(InputError, match=r"HEAD_IP\) is 10.0.0:"):
        Job(tmp_path / "study.yaml", tmp_path, [], "10.0.0", Observer())
