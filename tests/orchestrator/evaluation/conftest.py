import shutil

import pytest

from tests.orchestrator.evaluation.shortcuts import write_full_run


@pytest.fixture(scope="session")
def untouched_run(tmp_path_factory):
    return write_full_run(tmp_path_factory.mktemp("untouched"))


@pytest.fixture
def run(untouched_run, tmp_path):
    return shutil.copytree(untouched_run, tmp_path / "run")
