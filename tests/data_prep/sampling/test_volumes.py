import numpy as np

from tests.data_prep.making import crop_rows, prepared, save_nifti, voxels


def test_a_crop_of_the_right_size_is_only_rescaled(tmp_path):
    rows = crop_rows(tmp_path)
    cube = voxels(shape=(8, 8, 8))
    save_nifti(tmp_path / "s0.nii.gz", cube[::-1], np.diag([-1, 1, 1, 1]))
    cohort = prepared(tmp_path, rows)
    assert (cohort.pixels.dtype, cohort.pixels.shape) == (np.float16, (4, 1, 8, 8, 8))
    np.testing.assert_allclose(cohort.pixels[0, 0], np.interp(cube, (cube.min(), cube.max()), (-1, 1)), atol=1e-3)
