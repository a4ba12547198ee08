import pytest

from data_prep.errors import InputError
from data_prep.manifest.discover import rows_from_folders
from data_prep.manifest.samples import read_manifest
from data_prep.manifest.table import write_table
from tests.data_prep.making import save_dicom, settings_for, voxels


def test_class_folders_become_a_manifest(tmp_path):
    save_dicom(tmp_path / "scans/ill/P01/series", voxels())
    for name in ("well/P02_a.nii.gz", "well/._P02_a.nii.gz", "well/notes.txt", "well/deep/P02_b.nrrd"):
        (tmp_path / "scans" / name).parent.mkdir(exist_ok=True)
        (tmp_path / "scans" / name).touch()
    base = tmp_path / "study"
    with pytest.raises(InputError, match="finds no patient"):
        rows_from_folders(tmp_path / "scans", base, r"Q\d+")
    rows = rows_from_folders(tmp_path / "scans", base, r"P(\d+)").rows
    assert [list(row.values()) for row in rows] == [
        ["../scans/ill/P01/series", "ill", "01"],
        ["../scans/well/P02_a.nii.gz", "well", "02"],
        ["../scans/well/deep/P02_b.nrrd", "well", "02"],
    ]
    write_table(base / "cohort.csv", rows)
    assert len(read_manifest(settings_for(base, positive="ill")).samples) == 3


def test_a_folder_for_each_patient_makes_no_classes(tmp_path):
    for number in range(6):
        (tmp_path / f"P{number}").mkdir()
        (tmp_path / f"P{number}/t1.nii").touch()
    with pytest.raises(InputError, match="seem to be patients, not classes"):
        rows_from_folders(tmp_path, tmp_path, None)
