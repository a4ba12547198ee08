from pathlib import Path

import pytest

from orchestrator.study.reading import load_study

EXAMPLES = Path(__file__).parents[3] / "examples"


@pytest.mark.parametrize("file", sorted(EXAMPLES.glob("*.yaml")), ids=lambda file: file.stem)
def test_an_example_is_a_valid_study_file(file):
    assert load_study(file).methods
