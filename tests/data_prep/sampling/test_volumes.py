import nibabel
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from data_prep.errors import InputError
from data_prep.manifest.marks import Mark
from data_prep.manifest.source import Source
from data_prep.memory_budget import reserve_nothing
from data_prep.readers.volume import Volume
from data_prep.sampling.volumes import sample_volume
from tests.data_prep.making import crop_rows, prepared, save_nifti, settings_for, voxels
from tests.data_prep.readers.dicom_files import image, save
from tests.data_prep.sampling.shapes import BALL_VOLUME, UNIT, ball, blank, cohort_of, moments, quick

SCAN = blank((40, 40, 20), (1, 1, 2))
CENTRES = ([10.0, 12, 14], [28.0, 26, 24])
TWO_BALLS = [ball(SCAN, centre, radius) for centre, radius in zip(CENTRES, (4, 6), strict=True)]


def test_a_crop_of_the_right_size_is_only_rescaled(tmp_path):
    rows = crop_rows(tmp_path)
    cube = voxels(shape=(8, 8, 8))
    save_nifti(tmp_path / "s0.nii.gz", cube[::-1], np.diag([-1, 1, 1, 1]))
    cohort = prepared(tmp_path, rows, intensity="minmax")
    assert (cohort.pixels.dtype, cohort.pixels.shape) == (np.float16, (4, 1, 8, 8, 8))
    np.testing.assert_allclose(cohort.pixels[0, 0], np.interp(cube, (cube.min(), cube.max()), (-1, 1)), atol=1e-3)


@pytest.mark.slow
@quick
@given(
    spacing=st.tuples(st.floats(0.7, 2), st.floats(0.7, 2), st.floats(0.7, 5)),
    order=st.permutations(range(3)),
    signs=st.tuples(*[st.sampled_from([-1, 1])] * 3),
    degrees=st.sampled_from([0, 0, 20]),
    crop=st.sampled_from(["mask", "point"]),
    sample=st.sampled_from([([40, 40, 20], [1, 1, 2]), (24, 1.5), (16, 2.5)]),
)
def test_a_ball_keeps_its_volume_at_the_centre_of_its_crop(tmp_path, spacing, order, signs, degrees, crop, sample):
    affine = np.eye(4)
    turn = Rotation.from_rotvec([degrees, degrees / 2, 0], degrees=True).as_matrix()
    affine[:3, :3], affine[:3, 3] = (turn @ np.diag(np.multiply(spacing, signs)))[:, order], [-80, 35, 410]
    scan = Volume(np.zeros(np.ceil(44 / np.array(spacing)).astype(int)[order]), affine)
    centre = scan.places(np.array(scan.voxels.shape) * [0.42, 0.5, 0.55])
    shares = ball(scan, centre)
    file, mask = save_nifti(tmp_path / "s.nii", shares, affine), save_nifti(tmp_path / "m.nii", shares.round(), affine)
    preprocessing = settings_for(tmp_path, size=sample[0], spacing=sample[1], crop=crop).preprocessing("volume")
    mark = Mark(2, mask, (), tuple(centre) if crop == "point" else ())
    made = sample_volume(preprocessing, Source(file, "", (2,), None, (mark,)), reserve_nothing)

    volume, middle, spread = moments(made.pixels[0, 0], made.facts[0].affine)
    assert volume == pytest.approx(BALL_VOLUME, rel=0.05)
    assert np.abs((middle - (np.array(preprocessing.shape) - 1) / 2) * preprocessing.spacing).max() < 0.6
    assert spread.max() / spread.min() < 1.15
    assert made.lesion_mask.sum() * np.prod(preprocessing.spacing) == pytest.approx(BALL_VOLUME, rel=0.15)


def test_a_scan_of_few_thick_slices_keeps_its_shape_unless_it_is_stretched(tmp_path):
    scan = blank((256, 256, 20), (0.5, 0.5, 2))
    x, y, z = np.ogrid[:128:0.5, :128:0.5, :40:2]
    shape = ((x - 64) ** 2 + (y - 64) ** 2 + (z - 19) ** 2 < 15**2).astype(np.uint8)
    for stretch, ratio in ((False, 1), (True, 3.1)):
        cohort = cohort_of(tmp_path, [shape], scan.affine, size=32, stretch=stretch)
        in_voxels = moments(cohort.pixels[0, 0], np.eye(4))[2]
        assert in_voxels[2] / in_voxels[0] == pytest.approx(ratio, rel=0.05)
        assert moments(cohort.pixels[0, 0], cohort.affines[0])[0] == pytest.approx(np.pi / 6 * 30**3, rel=0.03)


def marked(folder, *marks, masks=(), **options):
    save_nifti(folder / "ct.nii", sum(TWO_BALLS), SCAN.affine)
    for number, (mask, affine) in enumerate(masks):
        save_nifti(folder / f"m{number}.nii", mask.astype(np.int16), affine)
    rows = [{"path": "ct.nii", "patient": "p", "label": "ab"[n % 2]} | mark for n, mark in enumerate(marks)]
    return prepared(folder, rows, **{"size": 16, "intensity": UNIT, "for_prediction": len(rows) == 1} | options)


@pytest.mark.parametrize("crop", ["mask", "point"])
def test_each_mark_of_one_scan_is_a_sample_with_its_own_label_in_any_order_of_rows(tmp_path, crop):
    marks = [{"mask": f"m{n}.nii"} if crop == "mask" else dict(zip("xyz", CENTRES[n], strict=True)) for n in (0, 1)]
    cohort = marked(tmp_path, *marks, masks=[(one.round(), SCAN.affine) for one in TWO_BALLS], crop=crop)
    volumes = [moments(cohort.pixels[row, 0], cohort.affines[row])[0] for row in (0, 1)]
    assert volumes == pytest.approx([4 / 3 * np.pi * radius**3 for radius in (4, 6)], rel=0.03)
    assert cohort.samples["label"].tolist() == ["a", "b"]
    assert all(cohort.lesion_mask(row)[8, 8, 8] and not cohort.lesion_mask(row)[0].any() for row in (0, 1))
    again = marked(tmp_path, *marks[::-1], crop=crop, for_prediction=True)
    assert again.pixel_hashes == cohort.pixel_hashes and again.samples["sample"].equals(cohort.samples["sample"])


def test_a_point_gives_one_id_however_its_numbers_are_written(tmp_path):
    other = dict(zip("xyz", CENTRES[1], strict=True))
    for point in ({"x": "10,5", "y": "12", "z": "14.0"}, {"x": "10.50", "y": "1.2e1", "z": "14"}):
        assert marked(tmp_path, point, other, crop="point").samples["sample"].tolist() == [
            "ct_10.5_12_14",
            "ct_28_26_24",
        ]


def test_a_mask_on_a_grid_of_its_own_marks_the_same_place(tmp_path):
    fine = Volume(np.zeros((30, 30, 30)), nibabel.affines.from_matvec(np.diag([-0.5, 0.5, 0.5]), [36, 19, 17]))
    cohort = marked(
        tmp_path, {"mask": "m0.nii"}, masks=[(3 * ball(fine, CENTRES[1], 6).round(), fine.affine)], crop="mask"
    )
    assert (cohort.lesion_mask(0) != (cohort.pixels[0, 0] > 0)).mean() < 0.02


def test_a_mask_drawn_on_uneven_slices_lies_on_those_slices(tmp_path):
    heights, lesion = np.cumsum([0] + [1] * 15 + [4] * 8), np.zeros((24, 24, 24), np.int16)
    lesion[9:15, 9:15, 8:14] = 1
    for k, height in enumerate(heights.tolist()):
        place = {"ImagePositionPatient": [0, 0, height], "ImageOrientationPatient": [-1, 0, 0, 0, -1, 0]}
        save(image(500 * lesion[..., k].T, InstanceNumber=k, PixelSpacing=[1, 1], **place), tmp_path / "ct" / f"{k}")
    save_nifti(tmp_path / "m.nii", lesion, np.diag([1, 1, heights[-1] / 23, 1]))  # as ITK spaces such a series
    cohort = prepared(tmp_path, [{"path": "ct", "mask": "m.nii"}], for_prediction=True, crop="mask", size=16)
    assert (np.array(cohort.affines[0]) @ [7.5, 7.5, 7.5, 1])[2] == pytest.approx(10.5, abs=0.5)


def test_a_mask_with_nan_around_the_lesion_does_not_mark_the_whole_scan(tmp_path):
    save_nifti(tmp_path / "nan.nii", np.where(TWO_BALLS[0] > 0.5, 1, np.nan), SCAN.affine)
    with pytest.raises(InputError, match="its background is NaN"):
        marked(tmp_path, {"mask": "nan.nii"}, crop="mask")


def test_without_a_crop_a_mask_only_marks_the_lesion_and_may_be_empty(tmp_path):
    rows = [row | {"mask": f"m{n}.nii"} for n, row in enumerate(crop_rows(tmp_path, 2))]
    for number in (0, 1):
        save_nifti(tmp_path / f"s{number}.nii.gz", TWO_BALLS[1] + number, SCAN.affine)
        save_nifti(tmp_path / f"m{number}.nii", TWO_BALLS[1].round() * (1 - number), SCAN.affine)
    cohort = prepared(tmp_path, rows, size=[20, 20, 12], spacing=[2, 2, 3], intensity="minmax")
    assert (cohort.lesion_mask(0) != (cohort.pixels[0, 0] > 0)).sum() < 0.15 * cohort.lesion_mask(0).sum()
    assert cohort.lesion_mask(1) is None


@pytest.mark.parametrize(
    ("mark", "mask", "cause"),
    [
        ({"mask": ""}, None, "row 2: `crop: mask` needs a mask in every row"),
        ({"other": "m0.nii"}, None, "no mask column.*also to predict"),
        ({"mask": "m0.nii"}, (0 * TWO_BALLS[0], SCAN.affine), "its mask is empty"),
        ({"mask": "m0.nii"}, (1 - TWO_BALLS[0].round(), SCAN.affine), "no black background"),
        ({"mask": "m0.nii"}, (TWO_BALLS[0].round() - 1000, SCAN.affine), "no black background"),
        ({"mask": "m0.nii"}, (TWO_BALLS[0].round(), np.eye(4)), "has the scan's shape but lies elsewhere"),
        ({"mask": "m0.nii"}, (TWO_BALLS[0][1:].round(), np.diag([9, 9, 9, 1])), "mask's centre.*outside the scan"),
        ({"mask": "m0.nii"}, (sum(ball(SCAN, [x, 20, 20], 3) for x in (5, 35)), SCAN.affine), "holds none of the mask"),
        ({"mask": "m0.nii"}, (TWO_BALLS[0][1:].round(), None), "cannot be placed, as its header gives no orientation"),
        ({"x": -10, "y": -12, "z": 14}, None, "its point.*outside the scan.*LPS"),
        ({"x": 1, "y": 1, "z": 1}, None, "of the crop is outside the scan"),
        ({"x": 10, "y": 12, "z": ""}, None, "x, y, z must all be numbers"),
    ],
)
def test_a_mark_that_cannot_place_a_crop_is_refused(tmp_path, mark, mask, cause):
    with pytest.raises(InputError, match=cause):
        marked(tmp_path, mark, masks=[mask] if mask else [], crop="point" if "x" in mark else "mask")


def test_a_window_that_hides_everything_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"its sample is constant.*window"):
        cohort_of(tmp_path, [voxels()], intensity={"window": [2000, 3000]})


@pytest.mark.parametrize("mark", [{"mask": "m0.nii"}, {"x": 3, "y": 3, "z": 3}])
def test_a_sample_that_cuts_off_its_marked_lesion_is_refused(tmp_path, mark):
    rows = [{"path": "ct.nii", "patient": "p", "label": "a"} | mark, dict.fromkeys(mark, "") | crop_rows(tmp_path)[1]]
    save_nifti(tmp_path / "ct.nii", sum(TWO_BALLS), SCAN.affine)
    save_nifti(tmp_path / "m0.nii", TWO_BALLS[0].round(), SCAN.affine)
    with pytest.raises(InputError, match=r"row 2, ct\.nii .*marked lesion lies outside its sample"):
        prepared(tmp_path, rows, spacing=1)
