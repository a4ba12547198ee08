import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

from data_prep.qc.pictures import MARGIN
from orchestrator.report.figures.overlays import TILE, overlay_image, upsampled
from tests.data_prep.making import prepared
from tests.data_prep.qc.reading import bright_spots, heads_with_a_bead_on_the_left, panels


def test_upsampling_equals_scipys():
    coarse = np.random.default_rng(0).random((4, 2, 1))
    expected = ndimage.zoom(coarse, (4, 8, 16), order=1, grid_mode=True, mode="nearest")
    assert upsampled(coarse, (16, 16, 16)) == pytest.approx(expected, abs=1e-6)


def test_the_patients_left_is_on_the_right_through_the_peak_mirrored_or_not(tmp_path):
    cohort = heads_with_a_bead_on_the_left(tmp_path)
    for row in (0, 1):
        picture = overlay_image(cohort, row, np.maximum(cohort.pixels[row, 0], 0))
        assert picture.height == 2 * (TILE + 2 * MARGIN) + 2
        for strip in (0, 1):  # the sample, and its map
            assert bright_spots(panels(picture, TILE, strip)) == ["right top", "right bottom", "left bottom"]


def test_each_channel_of_a_picture_keeps_its_shape_beside_its_map(tmp_path):
    for name, grey in (("a1", 40), ("b1", 200), ("a2", 50), ("b2", 210)):
        Image.new("L", (64, 32), grey).save(tmp_path / f"{name}.png")
    (tmp_path / "cohort.csv").write_text("a,b,patient,label\na1.png,b1.png,1,x\na2.png,b2.png,2,y\n")
    cohort = prepared(tmp_path, channels=["a", "b"], size=[32, 64], positive="x")
    picture = overlay_image(cohort, 0, np.zeros((2, 4)))
    assert picture.size == (2 * TILE + 2, 2 * (TILE // 2 + MARGIN) + 2)
    assert [picture.getpixel((90, y))[0] for y in (60, picture.height - 40)] == [40, 200]
