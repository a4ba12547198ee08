import json
from pathlib import Path

import pytest

from data_prep.errors import InputError
from orchestrator.storage.saved_model import SavedModel

MODEL = Path(__file__).parents[2] / "formats/1/own_recipe/model"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 99}, "format version 99"),
        ({"decision": {"slope": 1}}, "damaged"),
        ({"recipe": 1}, "damaged"),
    ],
)
def test_a_newer_or_damaged_model_is_refused(tmp_path, change, message):
    (tmp_path / "model.json").write_text(json.dumps(json.loads((MODEL / "model.json").read_text()) | change))
    with pytest.raises(InputError, match=message):
        SavedModel.open(tmp_path)
