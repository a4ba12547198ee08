import os
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from data_prep.errors import InputError
from orchestrator.execution import head_election
from orchestrator.execution.head_election import Heads, Notice

LEADING = Notice("job 7_1", "7", "a study", address="127.0.0.1:1", token="secret")


@pytest.fixture
def run(tmp_path):
    (tmp_path / ".nestfold").mkdir()
    return tmp_path


def test_one_of_many_claims_wins(run):
    together = threading.Barrier(16)

    def claim(number):
        together.wait()
        return Heads(run).claim(number)

    with ThreadPoolExecutor(16) as pool:
        assert [sum(pool.map(claim, [number] * 16)) for number in range(1, 21)] == [1] * 20


def test_a_notice_is_its_owners_alone_whatever_the_umask(run):
    before = os.umask(0)
    try:
        assert Heads(run).claim(1)
        Heads(run).post(1, LEADING)
    finally:
        os.umask(before)
    assert (run / ".nestfold/heads").stat().st_mode & 0o777 == 0o700
    assert (run / ".nestfold/heads/1/notice.json").stat().st_mode & 0o777 == 0o600
    (run / ".nestfold/heads").chmod(0o755)
    with pytest.raises(InputError, match="Other users can open"):
        Heads(run).claim(2)


def test_an_address_is_trusted_only_while_its_head_keeps_writing(run, monkeypatch):
    Heads(run).post(1, LEADING)
    watcher = Heads(run)
    assert [(seen.alive, seen.vacant) for seen in (watcher.look(), watcher.look())] == [(False, False)] * 2
    Heads(run).post(1, replace(LEADING, beat=1))
    assert watcher.look().alive
    monkeypatch.setattr(head_election, "SILENCE_SECONDS", 0)
    assert (watcher.look().alive, watcher.look().vacant) == (False, True)
