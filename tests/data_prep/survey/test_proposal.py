import numpy as np
import pandas as pd
import pytest
from PIL import Image

from data_prep.errors import InputError
from data_prep.survey.columns import FileColumns
from data_prep.survey.proposal import propose


def proposed(folder, picture, lesion, crop=None, unmarked=0):
    mask = np.zeros(picture, np.uint8)
    mask[10 : 10 + lesion[0], 20 : 20 + lesion[1]] = 255
    Image.fromarray(mask).save(folder / "mask.png")
    for number in range(4):
        Image.fromarray(mask // 2 + number).save(folder / f"{number}.png")
    table = pd.DataFrame(
        {"path": [f"{n}.png" for n in range(4)], "mask": [""] * unmarked + ["mask.png"] * (4 - unmarked)}
    )
    proposal = propose(table, FileColumns.of(table, folder), folder, crop)
    return [proposal.value(key) for key in ("crop", "size", "spacing")]


@pytest.mark.parametrize(
    ("picture", "lesion", "crop", "expected"),
    [
        ((256, 320), (60, 100), None, ["mask", 128, None]),
        ((256, 320), (60, 100), False, [None, [256, 320], None]),
        ((256, 320), (150, 150), None, [None, [256, 320], None]),
        ((256, 320), (150, 150), True, ["mask", 192, None]),
        ((1024, 1024), (360, 300), None, ["mask", 224, 2]),
    ],
)
def test_pictures_are_cropped_where_lesions_are_small_or_the_user_says_so(tmp_path, picture, lesion, crop, expected):
    assert proposed(tmp_path, picture, lesion, crop) == expected


def test_a_picture_without_a_mask_means_no_crop(tmp_path):
    assert proposed(tmp_path, (256, 256), (40, 40), unmarked=1) == [None, 256, None]
    with pytest.raises(InputError, match="in every row"):
        proposed(tmp_path, (256, 256), (40, 40), crop=True, unmarked=1)
