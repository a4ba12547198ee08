import numpy as np
import pytest

from data_prep.cohort.preprocessing import load_preprocessing, save_preprocessing
from data_prep.errors import InputError
from data_prep.readers.volume import Volume
from data_prep.sampling.grids import grid_around
from data_prep.sampling.intensity import CT_WINDOW, limits_of, looks_like
from data_prep.sampling.resampling import Resampling
from data_prep.settings import ROBUST, Rule
from tests.data_prep.sampling.shapes import cohort_of

NOISE = np.random.default_rng(0).normal(size=(32, 32, 32))
X, Y, Z = np.indices((32, 32, 32)) - 15.5
BODY, CORNERS = X**2 + Y**2 < 10**2, X**2 + Y**2 > 16**2
MRI = np.abs(np.where(BODY, 600, 0) + 20 * NOISE).astype(np.float32)


def ct(around=-1000, padding=None, metal=None):
    scan = np.where(BODY, 40, around).astype(np.int16)
    if padding:
        scan[CORNERS] = padding
    if metal:
        scan[8:10, 15:17, :3] = metal
    return scan


@pytest.mark.parametrize("size", [32, 16])
def test_ct_tissue_has_one_value_whatever_the_padding_or_metal_and_with_no_tag(tmp_path, size):
    scans = [ct(), ct(padding=-3024), ct(padding=-32768), ct(metal=3071), ct(metal=30000), ct(around=-100)]
    cohort = cohort_of(tmp_path, scans, size=size)
    np.testing.assert_allclose(cohort.pixels[:, 0, size // 2, size // 2, size // 2], 0.04, atol=1e-4)
    assert cohort.pixel_hashes[0] == cohort.pixel_hashes[1] == cohort.pixel_hashes[2], "padding is air"
    assert cohort.pixel_hashes[3] == cohort.pixel_hashes[4], "metal does not bleed"


def test_a_model_keeps_the_rule_that_its_cohort_took(tmp_path):
    save_preprocessing(cohort_of(tmp_path, [ct()]), tmp_path)
    assert load_preprocessing(tmp_path, manifest=tmp_path, cache=tmp_path).intensity == (CT_WINDOW,)


def test_a_cohort_that_might_be_scaled_in_two_ways_is_refused_until_it_has_a_rule(tmp_path):
    scans = [ct(), ct(around=90)]
    with pytest.raises(InputError, match=r"look like CT for s0, but could be CT or not for s1.*Set `intensity`"):
        cohort_of(tmp_path, scans)
    assert cohort_of(tmp_path, scans, size=32, intensity={"window": [-160, 240]}).pixels[:, 0, 16, 16, 16].tolist() == [
        0,
        0,
    ]


@pytest.mark.parametrize(
    ("values", "modality", "look"),
    [
        (ct(padding=-2000) + (15 * NOISE * ~CORNERS), None, "ct"),
        (ct(around=90), "CT", "ct"),
        (ct(), "MR", "other"),
        (ct(), "OT", "ct"),
        (np.where(X > 6, 900, ct(around=-100)) + 15 * NOISE, None, "ct"),  # bone, muscle and fat
        (np.where(X > 6, 900, ct(around=35)) + 6 * NOISE, None, "unclear"),  # skull and brain
        (ct() + 1024, None, "unclear"),
        (ct() + 1024, "CT", "unclear"),
        (ct() / 1000, "CT", "unclear"),
        (np.where(BODY, 300, 0) + 20 * NOISE, None, "unclear"),  # a subtraction, at two gains
        (np.where(BODY, 4500, 0) + 300 * NOISE, None, "other"),
        (MRI, None, "other"),
        (np.where(CORNERS, -2000, MRI), None, "other"),
        (NOISE, None, "other"),
        (np.random.default_rng(0).uniform(-4096, 4095, NOISE.shape), None, "other"),  # a phase map
    ],
)
def test_ct_is_told_by_its_tag_or_its_values(values, modality, look):
    assert looks_like(Volume(values, np.eye(4), modality=modality)) == look


def test_a_whole_head_of_dim_mri_may_stand_beside_ct(tmp_path):
    cohort = cohort_of(tmp_path, [ct(), MRI / 4], np.diag([6, 6, 6, 1]), size=32)
    assert cohort.pixels[:, 0, 16, 16, 16].tolist() == pytest.approx([0.04, 0.85], abs=0.15)


@pytest.mark.parametrize("rule", [ROBUST, Rule.model_validate({"percentiles": [1, 99]})])
def test_no_single_voxel_and_no_padding_moves_the_limits(rule):
    hot, cold = MRI.copy(), np.pad(MRI, 9)
    hot[3, 4, 5], cold[20, 20, 20] = 1e6, -1e6
    padded = [np.pad(MRI, ((0, 40), (5, 5), (0, 0)), constant_values=value) for value in (0, -2000, 32767)]
    for scan in (hot, cold, *padded):
        np.testing.assert_allclose(limits_of(rule, scan), limits_of(rule, MRI), atol=0.5)
    assert limits_of(rule, MRI)[1] == pytest.approx(np.percentile(MRI, rule.bounds[1]), abs=0.5)


def test_padding_that_a_file_declares_is_black_even_within_the_window():
    volume = Volume(ct(padding=7), np.eye(4), padding=(7, 7))
    values = Resampling(volume, grid_around(np.full(3, 15.5), (32,) * 3, 1.0)).values((-1000, 1000))
    np.testing.assert_allclose(values, ct())


@pytest.mark.parametrize("intensity", ["auto", "percentiles", "minmax"])
@pytest.mark.parametrize("shape", [X**2 + Y**2 + Z**2 < 2, BODY, X + Y + Z > 9])
def test_binary_shapes_stay_intact(tmp_path, intensity, shape):
    cohort = cohort_of(tmp_path, [shape.astype(np.uint8) * on for on in (1, 255)], size=32, intensity=intensity)
    np.testing.assert_array_equal(cohort.pixels[:, 0], [np.where(shape, 1, -1)] * 2)


def test_a_dark_shape_on_an_even_bright_background_is_not_lost(tmp_path):
    cohort = cohort_of(tmp_path, [np.where(BODY, 500, 2000).astype(np.int16)], size=32)
    np.testing.assert_array_equal(cohort.pixels[0, 0], np.where(BODY, -0.5, 1))


def test_a_sample_is_the_same_in_any_cohort(tmp_path):
    assert cohort_of(tmp_path, [MRI, ct()]).pixel_hashes[0] == cohort_of(tmp_path, [MRI], cache="other").pixel_hashes[0]
