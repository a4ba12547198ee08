import numpy as np
import pytest
from PIL import Image, ImageDraw

from data_prep.qc import page
from data_prep.qc.pictures import MARGIN, Layout, _font, sample_picture
from tests.data_prep.making import prepared, save_nifti
from tests.data_prep.qc.reading import bright_spots, cards, heads_with_a_bead_on_the_left, panels

EDGE = page.EDGES["volume"]


def volumes(folder, arrays, affine, **settings):
    for number, voxels in enumerate(arrays):
        save_nifti(folder / f"v{number:02}.nii", voxels.astype(np.float32), affine)
    rows = "".join(f"v{number:02}.nii,{number},{'ab'[number % 2]}\n" for number in range(len(arrays)))
    (folder / "cohort.csv").write_text(f"path,patient,label\n{rows}")
    return prepared(folder, positive="a", **settings).folder / "qc.html"


def letter_in(picture, x, y):
    """Which letter is drawn around a point, by comparison with each drawn alone."""
    seen = np.asarray(picture.convert("L").crop((x - 7, y - 7, x + 7, y + 7)), float)

    def likeness(letter):
        ImageDraw.Draw(alone := Image.new("L", (14, 14))).text((7, 7), letter, 255, _font(), "mm")
        return np.corrcoef(seen.ravel(), np.asarray(alone).ravel())[0, 1]

    return max("RLAPSI?", key=likeness)


def side_letters(picture):
    return "".join(letter_in(picture, x, MARGIN + EDGE // 2) for x in (7, MARGIN + EDGE + 7))


def test_a_bead_on_the_patients_left_lies_beside_the_l_mirrored_or_not(tmp_path):
    one_in_each_plane = [(-9, 10, 0), (-9, 0, -10), (0, 10, -10)]
    shown = cards(heads_with_a_bead_on_the_left(tmp_path, one_in_each_plane).folder / "qc.html")
    assert ["mirrored" in shown[name][1] for name in ("h_left", "h_right")] == [False, True]
    for picture, _ in shown.values():
        assert bright_spots(panels(picture, EDGE)) == ["right top", "right bottom", "left bottom"]
        assert side_letters(picture) == "RL"


@pytest.mark.parametrize("settings", [{}, {"stretch": True}, {"size": [32, 32, 8], "spacing": [2, 2, 4]}])
def test_a_ball_in_a_flat_scan_with_no_template_is_drawn_round_and_on_its_side(tmp_path, settings):
    x, y, z = np.ogrid[-32:32, -32:32, -14:15:4]
    ball = (x - 6) ** 2 + y**2 + z**2 < 13**2  # the first axis runs to the patient's left
    picture, _ = cards(volumes(tmp_path, [ball, ball * 2], np.diag([-1, 1, 4, 1]), **settings))["v00"]
    coronal = np.argwhere(panels(picture, EDGE)[1] > 128)
    height, width = np.ptp(coronal, axis=0)
    assert height / width == pytest.approx(1, abs=0.15)
    assert coronal[:, 1].mean() > 0.55 * EDGE


def test_sides_that_a_header_does_not_give_are_not_marked(tmp_path):
    picture, caption = cards(volumes(tmp_path, np.random.default_rng(0).random((2, 8, 8, 8)), None))["v00"]
    assert side_letters(picture) == "??" and "uncertain" in caption


def test_outliers_lead_a_page_that_does_not_grow_with_the_cohort(tmp_path, monkeypatch):
    monkeypatch.setattr(page, "MOST_PICTURES", 8)
    arrays = np.random.default_rng(0).random((30, 8, 8, 8))
    arrays[17] *= 0.3
    file = volumes(tmp_path, arrays, np.eye(4), size=8, intensity={"window": [0, 1]})
    shown = cards(file)
    assert len(shown) == 8 and "8 of the 30 are shown" in file.read_text()
    assert next(iter(shown)) == "v17" and "v29" in shown
    assert [name for name, (_, caption) in shown.items() if "much darker" in caption] == ["v17"]


def test_every_channel_is_drawn_and_a_lesion_is_cut_through_and_outlined():
    pixels, lesion = np.stack([np.full((16,) * 3, value, np.float16) for value in (-1, 1)]), np.zeros((16,) * 3, bool)
    lesion[1:4, 1:4, 1:4] = True
    picture = np.asarray(sample_picture(pixels, Layout((1, 1, 1), ["t1", "t2"]), EDGE, lesion))
    first, second = (half[2 * MARGIN :, MARGIN:][:EDGE, :EDGE] for half in (picture, picture[len(picture) // 2 + 1 :]))
    assert (np.median(first), np.median(second)) == (0, 255)
    assert (np.argwhere(first[..., 2] > 200) > EDGE / 2).all() and (first[..., 2] > 200).any()


def test_pictures_get_a_page_on_which_ids_stay_text(tmp_path):
    for number in (1, 2):
        Image.new("L", (60, 30), 90 * number).save(tmp_path / f"{number}.png")
    (tmp_path / "cohort.csv").write_text("path,sample,patient,label\n1.png,<b>,1,a\n2.png,b,2,b\n")
    shown = cards(prepared(tmp_path, positive="a", size=[16, 32]).folder / "qc.html")
    assert list(shown) == ["&lt;b&gt;", "b"]
    assert shown["b"][0].size == (208, 104)
