import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from data_prep.phantoms import head
from data_prep.phantoms.sinus import REGIONS
from data_prep.readers.nifti import write_nifti
from data_prep.readers.reading import read_volume
from data_prep.readers.volume import Volume
from data_prep.registration.alignment import moved
from data_prep.registration.rigid import Registrar
from data_prep.settings import Region
from tests.data_prep.making import TEMPLATE

BOXES = [Region(**box) for box in REGIONS.values()]

CORNERS = np.array([corner for box in BOXES for corner in (box.min, box.max)])


@pytest.fixture(scope="module")
def registrar():
    return Registrar(TEMPLATE, BOXES)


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


def test_a_head_with_two_faces_leaves_the_pose_in_doubt(registrar):
    front = TEMPLATE.voxels[:, 39:]
    janus = Volume(np.concatenate([front[::-1, ::-1], front], axis=1), TEMPLATE.affine)
    assert "equally well" in registrar.register(janus).doubt
