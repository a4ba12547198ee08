import numpy as np
import pydicom
import pytest
from PIL import Image

from data_prep.errors import InputError
from tests.data_prep.making import picture, prepared

Y, X = np.indices((40, 160)) + 0.5
DISC = (X - 100) ** 2 + (Y - 20) ** 2 < 12**2


def sample(folder, values, row=(), **options):
    Image.fromarray(values).save(folder / "a.png")
    return prepared(folder, [{"path": "a.png", **dict(row)}], for_prediction=True, **options)


def save_still(path, values, spacing):
    data = pydicom.Dataset()
    data.SOPClassUID, data.Modality, data.PixelSpacing = pydicom.uid.ComputedRadiographyImageStorage, "CR", spacing
    data.set_pixel_data(values, "MONOCHROME2", 8)
    data.save_as(path, enforce_file_format=True)


def edges(pixels):
    return [int((pixels > 127).any(axis=axis).sum()) for axis in (1, 0)]


@pytest.mark.parametrize(
    ("options", "height_and_width"),
    [
        ({"size": 80}, [12, 12]),
        ({"size": [20, 100]}, [12, 12]),
        ({"size": 80, "stretch": True}, [48, 12]),
        ({"size": [20, 160], "spacing": [2, 1]}, [12, 24]),
    ],
)
def test_a_disc_stays_round_unless_the_study_says_otherwise(tmp_path, options, height_and_width):
    assert edges(sample(tmp_path, 255 * DISC.astype(np.uint8), **options).pixels[0, 0]) == height_and_width


@pytest.mark.parametrize(
    ("crop", "mark"),
    [
        ("mask", {"mask": "m.png"}),
        ("point", {"x": 100, "y": 20}),
        ("point", {"x_min": 88, "y_min": 8, "x_max": 112, "y_max": 32}),
    ],
)
def test_a_crop_is_the_pictures_own_pixels_around_its_mark_and_black_beyond_the_edge(tmp_path, crop, mark):
    Image.fromarray(DISC).save(tmp_path / "m.png")
    values = np.asarray(picture(shape=DISC.shape))
    cohort = sample(tmp_path, values, mark, crop=crop, size=[48, 32])
    np.testing.assert_array_equal(
        cohort.pixels[0].transpose(1, 2, 0), np.pad(values[:, 84:116], [(4, 4), (0, 0), (0, 0)])
    )
    assert cohort.lesion_mask(0).shape == (48, 32) and cohort.lesion_mask(0)[24, 16]


def test_millimetres_survive_in_stills_and_are_never_mixed_with_pixels(tmp_path):
    disc = 255 * DISC.astype(np.uint8)
    save_still(tmp_path / "fine.dcm", disc, [0.5, 0.5])
    save_still(tmp_path / "coarse.dcm", np.ascontiguousarray(disc[::2]), [1, 0.5])
    rows = [{"path": "fine.dcm"}, {"path": "coarse.dcm"}]
    cohort = prepared(tmp_path, rows, for_prediction=True, size=80, spacing=1)
    assert [edges(pixels[0]) for pixels in cohort.pixels] == [[12, 12]] * 2
    assert cohort.preprocessing.spacing_unit == "mm"
    with pytest.raises(InputError, match="does not say how large its pixels are"):
        sample(tmp_path, disc, spacing=1, spacing_unit="mm")
    with pytest.raises(InputError, match="in mm for coarse, fine, but in pixels for a"):
        prepared(tmp_path, [*rows, {"path": "a.png"}], for_prediction=True, spacing=1)


@pytest.mark.parametrize(
    ("intensity", "black", "white"),
    [
        ("auto", 0, 4095),
        ({"window": [1200, 1400]}, 1200, 1400),
        ({"percentiles": [10, 90]}, 1160, 2440),
        ("minmax", 1000, 60000),
        ("full_range", 0, 65535),
    ],
)
def test_a_rule_acts_on_a_pictures_own_values(tmp_path, intensity, black, white):
    values = np.arange(1000, 2600, dtype=np.uint16).reshape(40, 40)
    values[39, 20] = 60000
    found = sample(tmp_path, values, size=40, intensity=intensity).pixels[0, 0]
    np.testing.assert_allclose(found, np.interp(values, (black, white), (0, 255)), atol=1)


def test_each_channel_gives_its_colours_whatever_its_number_of_pixels(tmp_path):
    disc = Image.fromarray(255 * DISC.astype(np.uint8))
    disc.save(tmp_path / "white.png")
    disc.resize((320, 80)).save(tmp_path / "blue.png")
    disc.resize((80, 80)).save(tmp_path / "other.png")
    row = {"white": "white.png", "blue": "blue.png", "x": 100, "y": 20}
    options = {"for_prediction": True, "channels": ["white", "blue"], "crop": "point", "size": 32}
    pixels = prepared(tmp_path, [row], **options).pixels[0]
    assert pixels.shape == (6, 32, 32) and ((pixels[0] > 127) == (pixels[3] > 127)).all()
    with pytest.raises(InputError, match=r"its channel blue 'other.png': it is 80 x 80.*same view"):
        prepared(tmp_path, [row | {"blue": "other.png"}], **options)


def test_like_pictures_are_not_taken_for_different_bit_depths(tmp_path):
    for white in (3800, 5000, 60000):
        Image.fromarray(np.linspace(0, white, 256).reshape(16, 16).astype(np.uint16)).save(tmp_path / f"{white}.png")
    rows = [{"path": f"{white}.png"} for white in (3800, 5000, 60000)]
    with pytest.raises(InputError, match="3800 would be shown from 0 to 4095 and 5000 from 0 to 65535"):
        prepared(tmp_path, rows, for_prediction=True)
    of_12_and_16_bits = prepared(tmp_path, rows[::2], for_prediction=True).pixels.astype(int)
    assert np.ptp(of_12_and_16_bits, axis=0).max() < 5
