import numpy as np
import pytest

from data_prep.errors import InputError
from data_prep.readers.reading import read_volume
from tests.data_prep.making import save_dicom, voxels


def test_a_dicom_slope_is_applied_once(tmp_path):
    save_dicom(tmp_path, voxels(), slope=2)
    np.testing.assert_array_equal(read_volume(tmp_path).voxels, 2 * voxels())


def test_two_series_in_a_folder_are_listed(tmp_path):
    save_dicom(tmp_path, voxels(), series="T1")
    save_dicom(tmp_path, voxels(), series="FLAIR")
    with pytest.raises(InputError, match=r"2 series(?=.*'T1')(?=.*'FLAIR')"):
        read_volume(tmp_path)


def test_a_missing_slice_is_named_by_its_neighbours(tmp_path):
    slices = save_dicom(tmp_path, voxels())
    slices[4].unlink()
    with pytest.raises(InputError, match=f"gap of 6 mm between {slices[3].name} and {slices[5].name}"):
        read_volume(tmp_path)


@pytest.mark.parametrize("index", [0, 4])
@pytest.mark.parametrize("kept", [400, -100])
def test_a_truncated_slice_is_refused(tmp_path, index, kept):
    damaged = save_dicom(tmp_path, voxels())[index]
    damaged.write_bytes(damaged.read_bytes()[:kept])
    with pytest.raises(InputError):
        read_volume(tmp_path)
