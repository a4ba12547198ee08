import pytest
from pydantic import ValidationError

from data_prep.errors import InputError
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
        HEADS | {"crop": "mask"},
        {"stretch": True, "spacing": 1},
        {"channels": ["t1", "T1"]},
        {"channels": ["t1", "t2"], "columns": {"path": "file"}},
    ],
)
def test_settings_that_contradict_each_other_are_refused(tmp_path, options):
    with pytest.raises(ValidationError):
        settings_for(tmp_path, **options)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"size": "40 x 40"}, "a list with one for each axis, found '40 x 40'"),
        ({"size": [40, 40]}, "one for each of R, A, S"),
        ({"size": [512, 512, 512]}, "the limit for volumes"),
        ({"spacing": [1, 1, 0]}, "a number of mm"),
        ({"intensity": [-1000, 400]}, "A rule is"),
        ({"intensity": {"window": [400, 40]}}, "from low to high"),
        ({"intensity": {"percentiles": [0.01, 0.99]}}, "from 0 to 100"),
        ({"intensity": "full_range"}, "not for volumes"),
        ({"channels": ["a", "b"], "intensity": {"a": "minmax"}}, "one for each of the channels"),
    ],
)
def test_a_mistyped_setting_is_refused_with_its_cause(tmp_path, options, cause):
    with pytest.raises((ValidationError, InputError), match=cause):
        settings_for(tmp_path, **options).preprocessing("volume")


@pytest.mark.parametrize(
    ("options", "proportions"),
    [
        ({"spacing": 2}, ()),
        ({"spacing": [0.5, 0.5, 2]}, (1, 1, 4)),
        (HEADS | {"size": [8, 16, 16]}, (2, 1, 1)),
        (HEADS | {"size": [8, 16, 16], "stretch": True}, ()),
    ],
)
def test_a_voxels_proportions_are_known_to_training(tmp_path, options, proportions):
    settings = settings_for(tmp_path, **options)
    assert settings.preprocessing("volume", settings.regions).proportions == proportions


@pytest.mark.parametrize(
    "options",
    [HEADS, {"channels": ["a", "b"], "intensity": {"b": "percentiles", "a": {"window": [0, 9]}}, "size": [8, 8, 4]}],
)
def test_settings_survive_json(tmp_path, options):
    original = settings_for(tmp_path, **options)
    assert DataSettings.model_validate(original.model_dump(mode="json")) == original
