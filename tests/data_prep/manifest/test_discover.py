import pytest

from data_prep.errors import InputError
from data_prep.manifest.discover import manifest_from_folders
from data_prep.manifest.samples import read_manifest
from data_prep.manifest.table import read_table
from tests.data_prep.making import save_dicom, settings_for, voxels


def test_class_folders_become_a_manifest(tmp_path):
    save_dicom(tmp_path / "scans/ill/P01/series", voxels())
    for name in ("well/P02_a.nii.gz", "well/._P02_a.nii.gz", "well/notes.txt", "well/deep/P02_b.nrrd"):
        (tmp_path / "scans" / name).parent.mkdir(exist_ok=True)
        (tmp_path / "scans" / name).touch()
    out = tmp_path / "study" / "cohort.csv"
    with pytest.raises(InputError, match="finds no patient"):
        manifest_from_folders(tmp_path / "scans", out, r"Q\d+")
    manifest_from_folders(tmp_path / "scans", out, r"P(\d+)")
    assert read_table(out).to_numpy().tolist() == [
        ["../scans/ill/P01/series", "ill", "01"],
        ["../scans/well/P02_a.nii.gz", "well", "02"],
        ["../scans/well/deep/P02_b.nrrd", "well", "02"],
    ]
    assert len(read_manifest(settings_for(out.parent, positive="ill")).samples) == 3
    with pytest.raises(InputError, match="never overwritten"):
        manifest_from_folders(tmp_path / "scans", out, None)
