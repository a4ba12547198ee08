import os

import pytest

from data_prep import allocation
from data_prep.phantoms import write_sinus_cohort
from tests.data_prep.making import prepared


@pytest.fixture
def large_machine(monkeypatch, tmp_path):
    """64 cores, with no cgroup and no SLURM job."""
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: set(range(64)))
    monkeypatch.setattr(allocation, "PROCESS", tmp_path / "proc")
    for name in [name for name in os.environ if name.startswith("SLURM_")]:
        monkeypatch.delenv(name)


@pytest.fixture(scope="session")
def sinuses(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sinuses")
    section = write_sinus_cohort(folder, patients=6, seed=0)
    return folder, section, prepared(folder, workers=2, **section)
