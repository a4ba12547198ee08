from PIL import Image

from data_prep.audit.fingerprints import fingerprints, seen_before
from tests.data_prep.making import crop_rows, image_rows, picture, prepared, save_nifti, save_reoriented, voxels


def test_a_trained_on_volume_is_known_under_another_name_format_and_axis_order(tmp_path):
    known = fingerprints(prepared(tmp_path, crop_rows(tmp_path)))
    save_reoriented(tmp_path / "s1.nii.gz", tmp_path / "old.nrrd")
    save_nifti(tmp_path / "new.nii", voxels(50))
    cohort = prepared(tmp_path, [{"path": "old.nrrd"}, {"path": "new.nii"}], for_prediction=True)
    assert seen_before(cohort, known) == ["old"]


def test_a_trained_on_image_is_known_as_a_jpeg_and_turned(tmp_path):
    known = fingerprints(prepared(tmp_path, image_rows(tmp_path), size=32))
    picture(1).save(tmp_path / "lossy.jpg", quality=90)
    picture(2).transpose(Image.Transpose.ROTATE_90).save(tmp_path / "turned.png")
    picture(50).save(tmp_path / "new.png")
    rows = [{"path": name} for name in ("lossy.jpg", "turned.png", "new.png")]
    assert seen_before(prepared(tmp_path, rows, for_prediction=True, size=32), known) == ["lossy", "turned"]


def test_only_the_rows_that_were_trained_on_are_known(tmp_path):
    cohort = prepared(tmp_path, image_rows(tmp_path), size=32)
    assert seen_before(cohort, fingerprints(cohort, [1, 4])) == ["s1", "s4"]
