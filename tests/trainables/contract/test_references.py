from pathlib import Path

import pytest

from trainables.contract.references import RecipeReference


@pytest.mark.parametrize(
    ("text", "name", "file"),
    [
        ("contrastive", "contrastive", None),
        ("mine.py:Net", "Net", Path("mine.py")),
        ("/runs/12:30 today/mine.py:Net", "Net", Path("/runs/12:30 today/mine.py")),
    ],
)
def test_a_reference_is_read_from_its_text_and_gives_it_back(text, name, file):
    reference = RecipeReference.parse(text)
    assert (reference.name, reference.file, str(reference)) == (name, file, text)
