import nibabel
import numpy as np
import pytest
from scipy import ndimage

from data_prep.cohort.export import export_samples
from data_prep.errors import InputError
from data_prep.owned_folder import OwnedFolder
from data_prep.phantoms import head
from data_prep.phantoms.sinus import REGIONS
from data_prep.readers.nifti import write_nifti
from data_prep.readers.volume import Volume
from tests.data_prep.making import TEMPLATE, prepare_heads, prepared, voxels
from tests.data_prep.registration.contrasts import scan_in, with_faults_of


def test_a_bead_on_the_left_is_in_the_left_crop_and_the_right_one_is_mirrored(tmp_path):
    random = np.random.default_rng(0)
    heads = {}
    for side, x in (("l", -31), ("r", 31)):
        beaded = [*head.average_head(), head.blob((x, 52, -42), (5, 5, 5), 3)]
        heads[side] = head.in_random_axis_order(head.scan(beaded, head.random_pose(random, 30, 10), 3), random)
    cohort = prepare_heads(tmp_path, heads, intensity="minmax")
    assert cohort.samples["sample"].tolist() == ["l_left", "l_right", "r_left", "r_right"]
    assert (cohort.pixels[:, 0, 5, 8, 8] > 0.5).tolist() == [True, False, False, True]
    export_samples(cohort, OwnedFolder(tmp_path / "out"))
    exported = nibabel.load(tmp_path / "out/l_left.nii.gz")
    bead = nibabel.affines.apply_affine(exported.affine, np.argwhere(exported.get_fdata() > 0.3).mean(axis=0))
    np.testing.assert_allclose(bead, (-31, 52, -42), atol=1.5)


@pytest.mark.slow
def test_failures_stop_the_study_by_name_and_lead_the_qc_page(tmp_path):
    padded = TEMPLATE.voxels.copy()
    padded[:, :, :29] = 0
    heads = {
        "good": TEMPLATE,
        "noise&": Volume(voxels(shape=(60, 60, 60)), TEMPLATE.affine),
        "padded": Volume(padded, TEMPLATE.affine),
        "short": Volume(TEMPLATE.voxels[:, :, 28:], TEMPLATE.affine),
        "tiny": Volume(voxels(), np.eye(4)),
    }
    with pytest.raises(InputError) as refusal:
        prepare_heads(tmp_path, heads)
    lines = {
        line.split("(sample ")[1].split(")")[0]: line for line in str(refusal.value).splitlines() if "(sample" in line
    }
    assert set(lines) == {f"{name}_{side}" for name in heads if name != "good" for side in REGIONS}
    assert "registration failed" in lines["noise&_left"]
    assert "outside the scan" in lines["short_left"] and "blank padding" in lines["padded_left"]
    page = (tmp_path / "prepared/qc.html").read_text()
    assert page.index("noise&amp;_right") < page.index("good_left")
    assert not (tmp_path / "prepared/cohort.json").exists()
    assert len(prepare_heads(tmp_path, heads, exclude=["noise&", "padded", "short", "tiny"]).samples) == 2


def test_a_ct_head_and_a_second_channel_on_another_grid_are_cut_at_the_same_place(tmp_path):
    random = np.random.default_rng(0)
    pose = head.random_pose(random, 25, 15)
    write_nifti(with_faults_of("CT", scan_in("CT", head.average_head(), pose, 3), random), tmp_path / "ct.nii")
    uptake = head.scan([head.blob((-31, 58, -48), (7, 7, 7), 1)], pose, 4, air=0)
    write_nifti(head.in_random_axis_order(uptake, random), tmp_path / "pet.nii")
    write_nifti(TEMPLATE, tmp_path / "t.nii")
    rows = [{"ct": "ct.nii", "pet": "pet.nii", "patient": 1, "region": side, "label": side} for side in REGIONS]
    options = {"template": "t.nii", "regions": REGIONS, "size": [22, 24, 24], "positive": "left"}
    cohort = prepared(tmp_path, rows, channels=["ct", "pet"], **options)
    ct, pet = cohort.pixels[0]
    place = REGIONS["left"]["min"] + 2 * (np.argwhere(pet > 0).mean(axis=0) + 0.5)
    np.testing.assert_allclose(place, (-31, 58, -48), atol=1)
    assert ct[11, 12, 12] < -0.9 and abs(ct[0, 12, 0]) < 0.15  # air in the sinus, soft tissue beside it
    assert cohort.pixels[1, 1].max() == -1
    assert "another contrast" in (cohort.folder / "qc.html").read_text()


@pytest.mark.slow
def test_a_head_that_fits_on_one_side_only_fails_on_both_and_contrast_is_named(tmp_path):
    ruined = TEMPLATE.voxels.copy()
    ruined[34:, 38:, :45] = ndimage.gaussian_filter(voxels(shape=(32, 40, 45)) / 1000, 1) * 4 - 1.5
    with pytest.raises(InputError) as refusal:
        prepare_heads(tmp_path, {"h": Volume(ruined, TEMPLATE.affine)}, min_match=0.5)
    reasons = [line.split("): ", 1)[1] for line in str(refusal.value).splitlines() if "(sample" in line]
    assert len(reasons) == 2 and reasons[0] == reasons[1]
    assert "registration failed" in reasons[0] and "contrast" in reasons[0]
