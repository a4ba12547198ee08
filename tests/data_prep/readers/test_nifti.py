import struct

import numpy as np
import pytest

from data_prep.errors import InputError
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


def test_a_huge_header_is_refused_with_the_limit(tmp_path):
    patch(save_nifti(tmp_path / "s.nii", voxels()), DIM_OFFSET, "<3h", 30000, 30000, 30000)
    with pytest.raises(InputError, match="30000 x 30000 x 30000 voxels; the limit is"):
        read_volume(tmp_path / "s.nii")
