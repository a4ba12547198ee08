import numpy as np
import SimpleITK as sitk

from data_prep.readers.reading import read_volume
from data_prep.sampling.crops import region_crop
from data_prep.settings import Region
from tests.data_prep.making import save_nifti, voxels


def test_a_crop_equals_simpleitks_resampling_and_mirrors_left_to_right(tmp_path):
    path = save_nifti(tmp_path / "s.nii", voxels())
    box = {"min": (-6, 8, 14), "max": (2, 16, 22)}
    lps_direction = np.diag([-1.0, -1, 1]).ravel()
    image = sitk.ReadImage(path, sitk.sitkFloat32)
    expected = sitk.Resample(
        image, [8] * 3, sitk.Transform(), sitk.sitkLinear, (5.5, -8.5, 14.5), [1] * 3, lps_direction
    )
    expected = sitk.GetArrayFromImage(sitk.RescaleIntensity(expected, -1, 1)).T
    for mirror in (False, True):
        crop = region_crop(read_volume(path), np.eye(4), Region(**box, mirror=mirror), 8)
        np.testing.assert_allclose(crop.pixels, expected[::-1] if mirror else expected, atol=1e-3)
