import numpy as np
import pytest
from PIL import Image

from data_prep.errors import InputError
from data_prep.readers.reading import read_image
from tests.data_prep.making import picture


@pytest.mark.parametrize(("mode", "name"), [("L", "a.bmp"), ("P", "a.png"), ("RGBA", "a.png"), ("CMYK", "a.jpg")])
def test_colour_modes_look_as_in_a_viewer(tmp_path, mode, name):
    original = picture().convert("L").convert("RGB") if mode == "L" else picture()
    original.convert(mode, palette=Image.Palette.ADAPTIVE).save(tmp_path / name, quality=98)
    assert np.abs(np.asarray(read_image(tmp_path / name), int) - np.asarray(original)).mean() < 8


@pytest.mark.parametrize("white", [255, 4095, 65535])
@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_sixteen_bits_are_scaled_not_clipped(tmp_path, white, name):
    grey = np.asarray(picture().convert("L"))
    Image.fromarray(np.rint(grey * (white / 255)).astype(np.uint16)).save(tmp_path / name)
    np.testing.assert_array_equal(np.asarray(read_image(tmp_path / name))[..., 1], grey)


def test_colours_hidden_by_transparency_stay_hidden(tmp_path):
    Image.new("RGBA", (8, 8), (255, 0, 0, 0)).save(tmp_path / "a.png")
    assert not np.asarray(read_image(tmp_path / "a.png")).any()


def test_truncated_huge_and_many_framed_images_are_refused(tmp_path):
    picture().save(tmp_path / "cut.jpg")
    (tmp_path / "cut.jpg").write_bytes((tmp_path / "cut.jpg").read_bytes()[:900])
    Image.new("1", (9000, 9000)).save(tmp_path / "huge.png")
    picture().save(tmp_path / "film.tif", save_all=True, append_images=[picture(1)])
    for name, cause in (("cut.jpg", "truncated"), ("huge.png", "the limit is"), ("film.tif", "several frames")):
        with pytest.raises(InputError, match=cause):
            read_image(tmp_path / name)
