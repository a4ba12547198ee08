import struct

import numpy as np
import pytest

from data_prep.errors import InputError
from data_prep.readers.formats import files_of
from data_prep.readers.reading import read_volume
from tests.data_prep.making import (
    AFFINE,
    save_nifti,
    voxels,
)

DIM_OFFSET, SLOPE_OFFSET = 42, 112  # in a NIfTI-1 header


def patch(path, offset, layout, *values):
    content = bytearray(path.read_bytes())
    struct.pack_into(layout, content, offset, *values)
    path.write_bytes(content)


def test_a_sheared_sform_loads(tmp_path):
    sheared = AFFINE.copy()
    sheared[0, 1] = 0.05
    np.testing.assert_allclose(read_volume(save_nifti(tmp_path / "s.nii", voxels(), sheared)).affine, sheared, 1e-6)


@pytest.mark.parametrize(("slope", "expected"), [(0, voxels()), (np.nan, voxels()), (2, 2 * voxels() + 5)])
def test_the_slope_is_applied_once_or_not_at_all(tmp_path, slope, expected):
    patch(save_nifti(tmp_path / "s.nii", voxels()), SLOPE_OFFSET, "<ff", slope, 5)
    np.testing.assert_array_equal(read_volume(tmp_path / "s.nii").voxels, expected)


def test_the_modality_comes_from_a_sidecar_which_is_then_one_of_the_scan_s_files(tmp_path):
    path, sidecar = save_nifti(tmp_path / "s.1.nii.gz", voxels()), tmp_path / "s.1.json"
    for text, modality in (('{"Modality": "CT"}', "CT"), ("[]", None), ("{", None)):
        sidecar.write_text(text)
        assert read_volume(path).modality == modality
        assert (sidecar in files_of(path)) == bool(modality)


def test_a_wrong_checksum_is_refused(tmp_path):
    patch(path := save_nifti(tmp_path / "s.nii.gz", voxels()), -8, "<I", 0)
    with pytest.raises(InputError, match="damaged"):
        read_volume(path)


def test_a_huge_header_is_refused_with_the_limit(tmp_path):
    patch(save_nifti(tmp_path / "s.nii", voxels()), DIM_OFFSET, "<3h", 30000, 30000, 30000)
    with pytest.raises(InputError, match="30000 x 30000 x 30000 voxels; the limit is"):
        read_volume(tmp_path / "s.nii")
