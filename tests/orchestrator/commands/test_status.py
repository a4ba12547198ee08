import os
import time

import pytest

from orchestrator.commands.status import Status, run_status
from orchestrator.execution.head_election import Heads, Notice
from orchestrator.progress import MethodProgress, Progress
from orchestrator.storage.run_folder import FORMAT_VERSION, RunFolder
from orchestrator.storage.versioned_json import write_versioned


@pytest.fixture
def folder(tmp_path):
    with (folder := RunFolder(tmp_path / "run")).locked():
        return folder


def save_counts(folder, done):
    counts = {"complete": done == 9, "fits_done": done, "fits_planned": 9, "fits_failed": 0}
    write_versioned(folder.files, "run.json", FORMAT_VERSION, counts)


def test_a_run_is_not_complete_while_its_report_is_being_written(folder):
    with folder.locked():
        save_counts(folder, 9)
        assert run_status(folder.path) == Status(
            False, "running: all 9 fits are done, and files are still being written"
        )
    assert run_status(folder.path) == Status(True, "complete: 9 fits")


def test_the_search_for_a_final_model_is_shown(folder):
    with folder.locked():
        save_counts(folder, 9)
        folder.write_progress(Progress([MethodProgress("m", 1, 4, 0.75)], "auroc", nodes=2, slots=3, busy_slots=1))
        assert run_status(folder.path).text.splitlines() == [
            "running: 1 of at most 4 fits done",
            "  2 nodes, 1 of 3 slots busy",
            "  m: 1 of at most 4 fits, best inner auroc so far 0.750",
        ]


@pytest.mark.parametrize(
    ("state", "age", "word"), [("leading", 60, "running"), ("leading", 100, "incomplete"), ("left", 0, "incomplete")]
)
def test_a_head_on_another_node_counts_though_its_lock_cannot_be_seen(folder, state, age, word):
    save_counts(folder, 4)
    heads = Heads(folder.path)
    heads.claim(1)
    heads.post(1, Notice("job 7_1", "7", "a study", state))
    os.utime(folder.path / ".nestfold/heads/1/notice.json", (time.time() - age,) * 2)
    assert run_status(folder.path).text.startswith(f"{word}: 4 of at most 9 fits done")
