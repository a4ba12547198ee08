import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageDraw, ImageOps

from data_prep.errors import InputError
from data_prep.readers.reading import read_header, read_picture
from tests.data_prep.making import picture
from tests.data_prep.readers.viewing import read_image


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


def save_deep(path, values, **options):
    if path.suffix == ".png":
        path.write_bytes(imagecodecs.png_encode(np.ascontiguousarray(values)))
    else:
        tifffile.imwrite(path, values, **options)
    return path


@pytest.mark.parametrize("stray", ["one pixel at 4096", "a hot pixel", "a caption"])
@pytest.mark.parametrize("colour", [False, True])
@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_stray_pixels_and_captions_leave_the_rest_as_it_was(tmp_path, stray, colour, name):
    original = np.asarray(picture(shape=(128, 128)).convert("RGB" if colour else "L"))
    ink = Image.new("L", (128, 128))
    if stray == "a caption":
        ImageDraw.Draw(ink).text((2, 2), "LEFT 12", 255, font_size=18)  # with soft edges
        ImageDraw.Draw(ink).rectangle((0, 110, 128, 128), 255)
    else:
        ink.putpixel((0, 0), 255)
    ink = np.asarray(ink.convert("RGB" if colour else "L")) / 255
    values = original * (4095 / 255) * (1 - ink) + ink * (4096 if "4096" in stray else 65535)
    shown = read_image(save_deep(tmp_path / name, np.rint(values).astype(np.uint16)))
    shown = np.asarray(shown if colour else shown.convert("L"))
    np.testing.assert_array_equal(shown[ink == 0], original[ink == 0])
    assert (shown[ink == 1] == 255).all()


@pytest.mark.parametrize(
    ("number_type", "black", "white", "options"),
    [
        (">u2", 0, 65535, {"byteorder": ">"}),
        ("u2", 4095, 0, {"photometric": "miniswhite"}),
        ("u2", 65535, 0, {"photometric": "miniswhite", "compression": "lzw"}),
        ("i2", 0, 4095, {}),
        ("i2", -2048, 4095, {}),
        ("i2", -32768, 32767, {}),
        ("u4", 0, 4095, {}),
        ("f4", 0, 1, {}),
        ("f4", -1, 1, {}),
        ("f8", 0, 255, {}),
    ],
)
def test_a_value_is_the_same_grey_in_every_picture_of_its_kind(tmp_path, number_type, black, white, options):
    for seed, brightness in enumerate((0.5, 1.0)):
        grey = np.rint(np.asarray(picture(seed).convert("L")) * brightness)
        values = (black + grey / 255 * (white - black)).astype(number_type)
        values[0, 0] = np.nan if number_type[0] == "f" else np.iinfo(number_type).min
        shown = np.asarray(read_image(save_deep(tmp_path / "a.tif", values, **options)))
        np.testing.assert_array_equal(shown[1:, :, 0], grey[1:])


def test_floats_of_no_usual_range_fill_the_greys(tmp_path):
    grey = np.asarray(picture().convert("L"), np.float32)
    shown = np.asarray(read_image(save_deep(tmp_path / "a.tif", (grey - grey.mean()) / grey.std())))[..., 0]
    assert np.ptp(shown) == 255 and np.corrcoef(shown.ravel(), grey.ravel())[0, 1] > 0.99


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("form", ["jpg", "tif", "deep tif"])
def test_pictures_and_their_headers_are_upright(tmp_path, orientation, form):
    stored, path = picture(), tmp_path / f"a.{form[-3:]}"
    stored.getexif()[274] = orientation
    if form == "deep tif":
        planes = 257 * np.asarray(stored, np.uint16).transpose(2, 0, 1)
        save_deep(path, planes, photometric="rgb", planarconfig="separate", extratags=[(274, "H", 1, orientation)])
    else:
        stored.save(path, exif=stored.getexif(), **{"quality": 100, "subsampling": 0} if form == "jpg" else {})
    upright = np.asarray(ImageOps.exif_transpose(stored))
    np.testing.assert_allclose(np.asarray(read_image(path), int), upright, atol=4)
    assert read_header(path).shape == upright.shape[:2]


def test_the_full_range_clips_nothing_and_takes_the_high_byte_of_colours(tmp_path):
    for values, expected in (
        (np.array([[0, 2048, 4096]], np.uint16), [0, 8, 16]),
        (np.array([[-100, 0, 155]], np.int16), [0, 72, 183]),
        (np.array([[0, 1, 5]], np.float32), [0, 51, 255]),
        (np.array([[[255] * 3, [256] * 3, [65279] * 3]], np.uint16), [0, 1, 254]),
    ):
        found = read_picture(save_deep(tmp_path / "a.tif", values, photometric="rgb" if values.ndim == 3 else None))
        assert np.asarray(found.shown(found.full_range))[0, :, 0].tolist() == expected


def test_colours_hidden_by_transparency_stay_hidden(tmp_path):
    Image.new("RGBA", (8, 8), (255, 0, 0, 0)).save(tmp_path / "a.png")
    assert not np.asarray(read_image(tmp_path / "a.png")).any()
    for name in ("b.png", "b.tif"):
        save_deep(tmp_path / name, np.full((8, 8, 4), (65535, 0, 0, 0), np.uint16))
        assert not np.asarray(read_image(tmp_path / name)).any()


def test_truncated_huge_and_many_framed_images_are_refused(tmp_path):
    picture().save(tmp_path / "cut.jpg")
    (tmp_path / "cut.jpg").write_bytes((tmp_path / "cut.jpg").read_bytes()[:900])
    Image.new("1", (9000, 9000)).save(tmp_path / "huge.png")
    picture().save(tmp_path / "film.tif", save_all=True, append_images=[picture(1)])
    for name, cause in (("cut.jpg", "truncated"), ("huge.png", "the limit is"), ("film.tif", "several frames")):
        with pytest.raises(InputError, match=cause):
            read_image(tmp_path / name)
