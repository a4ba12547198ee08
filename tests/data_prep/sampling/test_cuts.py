import nibabel
import numpy as np
import pytest

from data_prep.errors import InputError
from data_prep.phantoms import head
from data_prep.phantoms.sinus import REGIONS
from data_prep.readers.nifti import write_nifti
from data_prep.readers.volume import Volume
from tests.data_prep.making import TEMPLATE, prepared, save_nifti
from tests.data_prep.sampling.shapes import ball, blank, moments

CENTRE = np.array([22.0, 17, 20])
CT = blank((40, 40, 20), (1, 1, 2))
PET = Volume(np.zeros((20, 16, 22)), np.array([[0, 0, -3, 55], [3, 0, 0, -9], [0, 4, 0, -8], [0, 0, 0, 1.0]]))
RULES = {"ct": {"window": [-1000, 0]}, "pet": {"window": [0, 5]}}


def pet_with_ct(folder, *rows, pet_affine=PET.affine, uptake=5, **options):
    save_nifti(folder / "ct.nii", 1000 * ball(CT, CENTRE) - 1000, CT.affine)
    save_nifti(folder / "pet.nii", uptake * ball(PET, CENTRE), pet_affine)
    options = {"channels": ["ct", "pet"], "intensity": RULES, "size": 20} | options
    return prepared(folder, rows or [{"PET": "pet.nii", "CT": "ct.nii"}], for_prediction=True, **options)


def test_channels_on_different_grids_lie_over_each_other_under_their_own_rules(tmp_path):
    cohort = pet_with_ct(tmp_path)
    (ct_volume, ct_centre, _), (pet_volume, pet_centre, _) = (
        moments(one, cohort.affines[0]) for one in cohort.pixels[0]
    )
    assert pet_volume == pytest.approx(ct_volume, rel=0.03)
    np.testing.assert_allclose(pet_centre, ct_centre, atol=0.1)
    assert list(cohort.samples) == ["sample"], "no path is kept"
    assert pet_with_ct(tmp_path, uptake=2.5).pixels[0, 1].max() == pytest.approx(0, abs=0.01), "an edit is noticed"


@pytest.mark.parametrize(
    ("rows", "options", "cause"),
    [
        ([], {"pet_affine": PET.affine + 90 * np.eye(4, k=3)}, "its channel pet 'pet.nii': it covers 0% of"),
        ([{"ct": "ct.nii"}], {}, "no column for the channel 'pet'"),
        ([{"ct": "ct.nii", "pet": ""}], {}, "row 2: the pet is empty"),
        ([{"ct": "ct.nii", "pet": "none.nii"}], {}, "row 2: 'none.nii' does not exist"),
        (
            [{"ct": "ct.nii", "pet": "pet.nii", "patient": 1}, {"ct": "pet.nii", "pet": "pet.nii", "patient": 2}],
            {},
            "rows 2, 3: 'pet.nii' has more than one patient",
        ),
    ],
)
def test_a_channel_that_does_not_belong_is_refused(tmp_path, rows, options, cause):
    with pytest.raises(InputError, match=cause):
        pet_with_ct(tmp_path, *rows, **options)


@pytest.mark.slow
def test_every_channel_follows_the_first_through_registration(tmp_path):
    pose = head.random_pose(np.random.default_rng(0), degrees=15, millimetres=15)
    bead = nibabel.affines.apply_affine(pose, np.mean([REGIONS["left"]["min"], REGIONS["left"]["max"]], axis=0))
    coarse = Volume(
        np.zeros((50, 50, 50)), nibabel.affines.from_matvec(np.diag([-4, 4, 4]), np.add(bead, [90, -99, -97]))
    )
    write_nifti(TEMPLATE, tmp_path / "template.nii")
    write_nifti(head.scan(head.average_head(), pose, 3), tmp_path / "t1.nii")
    save_nifti(tmp_path / "pet.nii", 5 * ball(coarse, bead), coarse.affine)
    options = {
        "channels": ["t1", "pet"],
        "intensity": ["auto", RULES["pet"]],
        "size": [20, 20, 10],
        "spacing": [2, 2, 4],
    }
    rows = [{"t1": "t1.nii", "pet": "pet.nii"}]
    cohort = prepared(tmp_path, rows, for_prediction=True, template="template.nii", regions=REGIONS, **options)
    left, right = cohort.pixels[:, 1]
    volume, centre, _ = moments(left, cohort.affines[0])
    assert volume == pytest.approx(np.pi / 6 * 20**3, rel=0.05) and right.max() == -1
    np.testing.assert_allclose(centre * [2, 2, 4], [19, 19, 18], atol=1)
