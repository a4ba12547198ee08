import shutil

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from scipy.spatial.transform import Rotation

from data_prep.audit.findings import audit
from data_prep.cohort.export import export_samples
from data_prep.cohort.prepare import prepare
from data_prep.cohort.preprocessing import load_preprocessing, save_preprocessing, template_is_a_patient
from data_prep.errors import InputError
from data_prep.manifest.samples import read_manifest
from data_prep.phantoms import head, write_endoscopy_cohort, write_sinus_cohort
from data_prep.phantoms.sinus import REGIONS
from data_prep.readers.volumes import Volume, read_volume, write_nifti
from data_prep.registration.alignment import moved
from data_prep.registration.rigid import Registrar
from data_prep.settings import Region
from tests.data_prep.making import prepared, save_nifti, settings_for, voxels

BOXES = [Region(**box) for box in REGIONS.values()]
CORNERS = np.array([corner for box in BOXES for corner in (box.min, box.max)])
TEMPLATE = head.scan(head.average_head(), np.eye(4), 3)


@pytest.fixture(scope="module")
def registrar():
    return Registrar(TEMPLATE, BOXES)


@pytest.fixture(scope="module")
def sinuses(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sinuses")
    section = write_sinus_cohort(folder, patients=6, seed=0)
    return folder, section, prepared(folder, workers=2, **section)


def prepare_heads(folder, heads, **options):
    write_nifti(TEMPLATE, folder / "template.nii")
    for name, volume in heads.items():
        write_nifti(volume, folder / f"{name}.nii")
    section = {"template": "template.nii", "regions": REGIONS, "size": 16} | options
    return prepared(folder, [{"path": f"{name}.nii"} for name in heads], for_prediction=True, **section)


def error_of(found, pose):
    return np.linalg.norm(moved(CORNERS, found.pose) - moved(CORNERS, pose), axis=1).max()


@pytest.mark.parametrize("seed", range(8))
def test_a_random_pose_is_found_to_a_millimetre(tmp_path, registrar, seed):
    random = np.random.default_rng(seed)
    pose = head.random_pose(random, degrees=30, millimetres=40)
    scan = head.with_scanner_faults(head.scan(head.average_head(), pose, 3), random, noise=0.04)
    write_nifti(head.in_random_axis_order(scan, random), tmp_path / "scan.nii")
    found = registrar.register(read_volume(tmp_path / "scan.nii"))
    assert error_of(found, pose) < 1
    assert min(found.matches) > 0.8 and found.doubt is None


@pytest.mark.parametrize("turn", [(0, 0, 80), (0, 0, 180), (100, 0, 0)])
def test_a_head_on_its_side_or_face_down_is_found(registrar, turn):
    pose = np.eye(4)
    pose[:3, :3] = Rotation.from_rotvec(turn, degrees=True).as_matrix()
    assert error_of(registrar.register(head.scan(head.average_head(), pose, 3)), pose) < 1


def test_a_larger_head_cut_off_below_the_sinuses_keeps_its_boxes(registrar):
    larger = Volume(TEMPLATE.voxels[:, :, 19:], np.diag([1.12, 1.12, 1.12, 1]) @ TEMPLATE.affine)
    larger.affine[2, 3] += 19 * 3 * 1.12
    middle = CORNERS.mean(axis=0, keepdims=True)
    assert np.linalg.norm(moved(middle, registrar.register(larger).pose) - 1.12 * middle) < 1


def test_a_bead_on_the_left_is_in_the_left_crop_and_the_right_one_is_mirrored(tmp_path):
    random = np.random.default_rng(0)
    heads = {}
    for side, x in (("l", -31), ("r", 31)):
        beaded = [*head.average_head(), head.blob((x, 52, -42), (5, 5, 5), 3)]
        heads[side] = head.in_random_axis_order(head.scan(beaded, head.random_pose(random, 30, 10), 3), random)
    cohort = prepare_heads(tmp_path, heads)
    assert cohort.samples["sample"].tolist() == ["l_left", "l_right", "r_left", "r_right"]
    assert (cohort.pixels[:, 0, 5, 8, 8] > 0.5).tolist() == [True, False, False, True]
    export_samples(cohort, tmp_path / "out")
    exported = nibabel.load(tmp_path / "out/l_left.nii.gz")
    bead = nibabel.affines.apply_affine(exported.affine, np.argwhere(exported.get_fdata() > 0.3).mean(axis=0))
    np.testing.assert_allclose(bead, (-31, 52, -42), atol=1.5)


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


def test_a_head_with_two_faces_leaves_the_pose_in_doubt(registrar):
    front = TEMPLATE.voxels[:, 39:]
    janus = Volume(np.concatenate([front[::-1, ::-1], front], axis=1), TEMPLATE.affine)
    assert "equally well" in registrar.register(janus).doubt


def test_a_label_image_gives_the_boxes_around_its_values(tmp_path):
    labels = np.zeros((20, 20, 20), np.uint8)
    labels[2:12, 3:15, 4:16] = 5
    save_nifti(tmp_path / "labels.nii", labels, nibabel.affines.from_matvec(4 * np.eye(3), (-52, 18, -80)))
    options = {"region_image": "labels.nii", "regions": {"left": {"label": 5}}}
    cohort = prepare_heads(tmp_path, {"h": TEMPLATE}, **options)
    box = cohort.preprocessing["regions"]["left"]
    assert (box["min"], box["max"]) == ([-46, 28, -66], [-6, 76, -18])
    assert (cohort.folder / "regions.nii.gz").is_file()
    with pytest.raises(InputError, match=r"label 4, but the region image holds \[0, 5\]"):
        prepare_heads(tmp_path, {"h": TEMPLATE}, **options | {"regions": {"left": {"label": 4}}})


def test_a_box_off_the_template_is_refused(tmp_path):
    with pytest.raises(InputError, match="'far' lies mostly outside the template"):
        prepare_heads(tmp_path, {"h": TEMPLATE}, regions={"far": {"min": [200, 0, 0], "max": [240, 40, 40]}})


def test_a_template_that_is_a_patients_scan_is_recognised_in_another_format(tmp_path, sinuses):
    folder, section, cohort = sinuses
    sitk.WriteImage(sitk.ReadImage(folder / "template.nii.gz"), tmp_path / "h.nrrd")
    options = section | {"manifest": "cohort.csv", "template": folder / "template.nii.gz"}
    assert template_is_a_patient(prepared(tmp_path, [{"path": "h.nrrd"}], for_prediction=True, **options))
    assert not template_is_a_patient(cohort)


def test_saved_preprocessing_repeats_the_pixels_exactly(tmp_path, sinuses):
    folder, _, cohort = sinuses
    save_preprocessing(cohort, tmp_path / "model")
    shutil.copy(folder / "heads/head002.nii.gz", tmp_path / "new.nii.gz")
    manifest = settings_for(tmp_path, [{"File": "new.nii.gz"}]).manifest
    settings = load_preprocessing(tmp_path / "model", manifest=manifest, cache=tmp_path / "c", columns={"path": "File"})
    again = prepare(read_manifest(settings, for_prediction=True), settings, tmp_path / "again", workers=1)
    np.testing.assert_array_equal(again.pixels, cohort.pixels[2:4])


def test_the_sinus_phantoms_pass_the_audit_and_show_their_anomalies(sinuses):
    cohort = sinuses[2]
    anomalous = (cohort.samples["label"] == "anomaly").to_numpy()
    assert audit(cohort) == []
    assert (anomalous.sum(), len(anomalous)) == (4, 12)
    inside = cohort.pixels[:, 0, 4:12, 4:12, 4:12].mean(axis=(1, 2, 3))
    assert inside[anomalous].mean() > inside[~anomalous].mean()


def test_the_endoscopy_phantoms_pass_the_audit_and_are_marked_in_their_field_of_view(tmp_path):
    cohort = prepared(tmp_path, positive=None, **write_endoscopy_cohort(tmp_path, patients=18, seed=0))
    assert audit(cohort) == []
    marked = np.array([bool(boxes) for boxes in cohort.lesions])
    assert set(cohort.samples["label"][marked]) == {"polyp", "papilloma"}
    assert cohort.samples["patient"].value_counts().min() > 1
    assert cohort.pixels[:, :, 0, 0].mean() < 5
    assert all(cohort.pixels[row, 0][cohort.lesion_mask(row)].mean() > 40 for row in np.flatnonzero(marked))
