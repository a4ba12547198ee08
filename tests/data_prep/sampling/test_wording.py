import pytest

from data_prep.sampling.wording import describe, mark_caveat
from data_prep.settings import Preprocessing
from tests.data_prep.making import settings_for


def test_the_words_give_the_geometry_each_channels_rule_and_the_marks_use(tmp_path):
    rules = [{"window": [-1000, 400]}, {"percentiles": [1, 99]}]
    options = {
        "size": [40, 40, 20],
        "spacing": [1, 1, 2],
        "crop": "mask",
        "channels": ["ct", "pet"],
        "intensity": rules,
    }
    preprocessing = settings_for(tmp_path, **options).preprocessing("volume")
    for words in ("40 x 40 x 20 voxels of 1 x 1 x 2 mm", "for ct, clipped to the window from -1000 to 400", "1 and 99"):
        assert words in describe(preprocessing)
    assert "used at test time" in mark_caveat(preprocessing)


@pytest.mark.parametrize(("kind", "words"), [("volume", "to 8 x 8 x 8 voxels"), ("image", "to 8 x 8 pixels")])
def test_format_1_is_said_to_have_stretched_and_to_use_no_mark(kind, words):
    preprocessing = Preprocessing(kind=kind, size=8)
    assert f"stretched {words}" in describe(preprocessing) and mark_caveat(preprocessing) is None
