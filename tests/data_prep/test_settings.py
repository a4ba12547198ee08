import pytest
from pydantic import ValidationError

from data_prep.settings import DataSettings
from tests.data_prep.making import HEADS, REGION_BOX, settings_for


@pytest.mark.parametrize(
    "options",
    [
        {"template": "t.nii"},
        {"regions": {"a": REGION_BOX}},
        {"template": "t.nii", "regions": {"a": {"label": 1}}},
        {"template": "t.nii", "regions": {"a": {"min": [0, 0, 0]}}},
        {"template": "t.nii", "regions": {"a": {"min": [0, 2, 0], "max": [1, 1, 1]}}},
    ],
)
def test_settings_that_contradict_each_other_are_refused(tmp_path, options):
    with pytest.raises(ValidationError):
        settings_for(tmp_path, **options)


def test_settings_survive_json(tmp_path):
    original = settings_for(tmp_path, **HEADS)
    assert DataSettings.model_validate(original.model_dump(mode="json")) == original
