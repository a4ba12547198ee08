import numpy as np
import pytest
from PIL import ExifTags, Image

from data_prep.errors import InputError
from tests.data_prep.making import picture, prepared

# How a camera stores an upright picture under each EXIF orientation.
STORED = {
    1: lambda a: a,
    2: np.fliplr,
    3: lambda a: np.rot90(a, 2),
    4: np.flipud,
    5: lambda a: a.swapaxes(0, 1),
    6: np.rot90,
    7: lambda a: np.rot90(a, 2).swapaxes(0, 1),
    8: lambda a: np.rot90(a, -1),
}

BOX = {"x_min": 48, "y_min": 6, "x_max": 64, "y_max": 18}


def with_marks(folder, *marks, name="a.png", stretch=True):
    """An image of 64 x 48 pixels, prepared at 32 x 32."""
    if not (folder / name).exists():
        picture().save(folder / name)
    picture(1).save(folder / "b.png")
    empty = dict.fromkeys(["mask", *BOX, "x", "y"], "")
    rows = [{"path": name, "patient": 1, "label": "a"} | empty | mark for mark in marks]
    return prepared(folder, [*rows, {"path": "b.png", "patient": 2, "label": "b"} | empty], size=32, stretch=stretch)


def lesion():
    mask = np.zeros((48, 64), np.uint8)
    mask[6:18, 48:] = 1
    return mask


@pytest.mark.parametrize("orientation", STORED)
@pytest.mark.parametrize(("name", "mark"), [("a.jpg", BOX), ("a.tif", {"mask": "m.png"})])
def test_marks_hold_their_lesion_after_exif_rotation_and_resizing(tmp_path, orientation, name, mark):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    Image.fromarray(STORED[orientation](255 * lesion())).convert("RGB").save(tmp_path / name, exif=exif)
    Image.fromarray(lesion()).save(tmp_path / "m.png")
    cohort = with_marks(tmp_path, mark, name=name)
    assert cohort.lesions == [[[24, 4, 32, 12]], []]
    np.testing.assert_array_equal(cohort.lesion_mask(0), cohort.pixels[0, 0] > 127)
    assert cohort.lesion_mask(1) is None


def test_each_row_and_each_part_of_a_mask_is_a_lesion(tmp_path):
    mask = lesion()
    mask[30:42, 0:8] = mask[47, 30] = 1
    Image.fromarray(mask).save(tmp_path / "m.png")
    cohort = with_marks(tmp_path, {"mask": "m.png"}, {"x": 32, "y": 24})
    assert cohort.lesions[0] == [[0, 20, 4, 28], [14.4, 14.4, 17.6, 17.6], [24, 4, 32, 12]]
    assert cohort.lesion_mask(0)[[24, 16, 8], [2, 16, 28]].all()


def test_marks_follow_a_picture_that_keeps_its_shape(tmp_path):
    Image.fromarray(255 * lesion()).save(tmp_path / "a.png")
    for mark in (BOX, {"mask": "a.png"}):
        cohort = with_marks(tmp_path, mark, stretch=False)
        assert cohort.lesions[0] == [[24, 7, 32, 13]]
        np.testing.assert_array_equal(cohort.lesion_mask(0), cohort.pixels[0, 0] > 127)


@pytest.mark.parametrize(("inside", "around"), [(253, 84), (0, 255), (0, 1), ((255, 0, 0), (255, 255, 255))])
def test_a_mask_whose_background_is_not_black_is_refused(tmp_path, inside, around):
    values = np.where(lesion()[..., None], inside, around).squeeze()
    Image.fromarray(values.astype(np.uint8)).save(tmp_path / "m.png")
    with pytest.raises(InputError, match=r"row 2.*no black background"):
        with_marks(tmp_path, {"mask": "m.png"})


@pytest.mark.parametrize(
    "values",
    [
        lesion().astype(np.uint16),
        np.dstack([0 * lesion()] * 3 + [255 * lesion()]),  # black on a transparent layer
        np.dstack([0 * lesion() + 255] * 3 + [255 * lesion()]),  # white on transparent white
    ],
)
def test_a_mask_may_have_16_bits_or_a_transparent_background(tmp_path, values):
    Image.fromarray(values).save(tmp_path / "m.png")
    assert with_marks(tmp_path, {"mask": "m.png"}).lesions[0] == [[24, 4, 32, 12]]


@pytest.mark.parametrize("sides", [("width", "height"), ("W", "H"), ("bbox_w", "bbox_h"), ("Box Width", "Box Height")])
def test_a_box_with_a_width_and_a_height_is_the_lesion_once_its_corner_is_named(tmp_path, sides):
    picture().save(tmp_path / "a.png")
    rows = [{"path": "a.png", "x": 48, "y": 6} | dict(zip(sides, (16, 12), strict=True))]
    options = {"for_prediction": True, "crop": "point", "size": 32}
    with pytest.raises(InputError, match=r"row 2: .*corner or its centre.*columns: \{x_min: x, y_min: y\}"):
        prepared(tmp_path, rows, **options)
    assert prepared(tmp_path, rows, columns={"x_min": "x", "y_min": "y"}, **options).lesions == [[[8, 10, 24, 22]]]


def test_an_empty_mask_is_no_mark_and_an_edited_one_is_noticed(tmp_path):
    Image.fromarray(0 * lesion()).save(tmp_path / "m.png")
    assert with_marks(tmp_path, {"mask": "m.png"}).lesion_mask(0) is None
    Image.fromarray(lesion()).save(tmp_path / "m.png")
    assert with_marks(tmp_path, {"mask": "m.png"}).lesion_mask(0).sum() == 64


@pytest.mark.parametrize(
    ("mark", "cause"),
    [
        (BOX | {"x_max": 90}, "of row 3 lies outside the 64 x 48 image"),
        ({"x": 10, "y": 60}, "of row 3 lies outside"),
        (dict(zip(BOX, (0.1, 0.1, 0.5, 0.5), strict=True)), "of row 3 seems to be in shares"),
        (BOX | {"x_max": 40}, "row 3: the box .* has no area"),
        ({"mask": "m.png"}, "in row 3, the mask 'm.png': it is 48 x 64"),
    ],
)
def test_a_mark_that_does_not_fit_is_refused_by_row(tmp_path, mark, cause):
    Image.fromarray(lesion().T).save(tmp_path / "m.png")
    with pytest.raises(InputError, match=cause):
        with_marks(tmp_path, BOX, mark)
