import pytest

from tests.orchestrator.evaluation.synthetic import write_run


@pytest.fixture
def run(tmp_path):
    return write_run(tmp_path / "run", kind="image", patients=30)
