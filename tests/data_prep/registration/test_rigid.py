from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.transform import Rotation

from data_prep.phantoms import head
from data_prep.phantoms.sinus import REGIONS
from data_prep.readers.nifti import write_nifti
from data_prep.readers.reading import read_volume
from data_prep.readers.volume import UnevenSlices, Volume
from data_prep.registration.alignment import moved
from data_prep.registration.rigid import Registrar
from data_prep.settings import Region
from tests.data_prep.making import TEMPLATE
from tests.data_prep.registration.contrasts import CONTRASTS, scan_in, with_faults_of

BOXES = [Region(**box) for box in REGIONS.values()]

CORNERS = np.array([corner for box in BOXES for corner in (box.min, box.max)])


@pytest.fixture(scope="module")
def registrar():
    return Registrar(TEMPLATE, BOXES)


def error_of(found, pose):
    return np.linalg.norm(moved(CORNERS, found.pose) - moved(CORNERS, pose), axis=1).max()


@pytest.mark.parametrize("seed", range(5))
def test_a_random_pose_is_found_to_a_millimetre_with_no_second_search(tmp_path, monkeypatch, registrar, seed):
    monkeypatch.delattr(Registrar, "_search_remapping")
    random = np.random.default_rng(seed)
    pose = head.random_pose(random, degrees=30, millimetres=40)
    scan = head.with_scanner_faults(head.scan(head.average_head(), pose, 3), random, noise=0.04)
    write_nifti(head.in_random_axis_order(scan, random), tmp_path / "scan.nii")
    found = registrar.register(read_volume(tmp_path / "scan.nii"))
    assert error_of(found, pose) < 1
    assert found.match > 0.8 and found.doubt is None and not found.other_contrast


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


def test_a_head_with_two_faces_leaves_the_pose_in_doubt(registrar):
    front = TEMPLATE.voxels[:, 39:]
    janus = Volume(np.concatenate([front[::-1, ::-1], front], axis=1), TEMPLATE.affine)
    assert "equally well" in registrar.register(janus).doubt


def in_contrast(contrast, parts, seed):
    random = np.random.default_rng(seed)
    pose = head.random_pose(random, degrees=30, millimetres=20)
    return with_faults_of(contrast, scan_in(contrast, parts, pose, 3), random), pose


@pytest.mark.slow
@pytest.mark.parametrize(("seed", "contrast"), list(enumerate(CONTRASTS)))
def test_a_head_of_another_contrast_finds_the_t1_template(registrar, seed, contrast):
    scan, pose = in_contrast(contrast, head.average_head(), seed)
    found = registrar.register(head.in_random_axis_order(scan, np.random.default_rng(seed)))
    assert error_of(found, pose) < 2
    assert found.match > 0.6 and found.doubt is None


def test_a_head_shaped_thing_with_nothing_of_a_head_inside_is_refused(registrar):
    random = np.random.default_rng(0)
    outline = head.scan([replace(part, brightness=1) for part in head.average_head()[:5]], np.eye(4), 3, air=0)
    texture = ndimage.gaussian_filter(random.normal(size=outline.voxels.shape), 2)
    found = registrar.register(Volume(outline.voxels * np.exp(0.3 * texture / texture.std()), outline.affine))
    assert found.match > 0.35 and "only its outline" in found.doubt


def test_uneven_whole_number_slices_register_as_the_even_scan_does(registrar):
    kept = np.r_[0:40, 41:78:2]
    positions = kept * (len(kept) - 1) / kept[-1]
    affine = TEMPLATE.affine @ np.diag([1, 1, kept[-1] / (len(kept) - 1), 1])
    scan = Volume((TEMPLATE.voxels[..., kept] * 250).astype(np.uint8), affine, uneven=UnevenSlices(2, positions))
    assert error_of(registrar.register(scan), np.eye(4)) < 0.5
