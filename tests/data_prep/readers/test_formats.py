import numpy as np
import pytest
import SimpleITK as sitk

from data_prep.readers.formats import KNOWN_SUFFIXES, files_of, kind_of
from data_prep.readers.reading import read_volume
from tests.data_prep.making import picture, save_dicom, voxels
from tests.data_prep.readers.viewing import read_image


@pytest.mark.parametrize("suffix", KNOWN_SUFFIXES)
def test_every_format_reserves_memory_once_and_lists_all_its_files(tmp_path, suffix):
    path, reserved = tmp_path / f"scan{suffix}", []
    if kind_of(path) == "image":
        picture().save(path)
        image = read_image(path, reserved.append)
        assert (image.mode, image.size) == ("RGB", (64, 48))
    else:
        sitk.WriteImage(sitk.GetImageFromArray(voxels().T.astype(np.uint16)), path)
        assert read_volume(path, reserve=reserved.append).voxels.shape == voxels().shape
    assert len(reserved) == 1 and reserved[0] > 0
    assert sorted(files_of(path)) == sorted(tmp_path.iterdir())


def test_a_folder_is_a_series_whatever_its_name(tmp_path):
    save_dicom(tmp_path / "scan.png", voxels())
    assert kind_of(tmp_path / "scan.png") == "volume"
    np.testing.assert_array_equal(read_volume(tmp_path / "scan.png").voxels, voxels())
