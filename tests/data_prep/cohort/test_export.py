import nibabel
import numpy as np
from PIL import Image

from data_prep.cohort.export import export_samples
from data_prep.owned_folder import OwnedFolder
from tests.data_prep.making import crop_rows, picture, prepared


def test_exports_have_safe_distinct_names_and_the_prepared_pixels(tmp_path):
    ids = ["../x", "..\\x", "=1+1", "A", "a", "con", "plain", "z" * 300]
    rows = [row | {"sample": own} for row, own in zip(crop_rows(tmp_path, len(ids)), ids, strict=True)]
    cohort = prepared(tmp_path, rows)
    export_samples(cohort, OwnedFolder(tmp_path / "out"))
    assert len({file.name.casefold() for file in (tmp_path / "out").glob("[!.]*.nii.gz")}) == len(ids)
    np.testing.assert_array_equal(nibabel.load(tmp_path / "out/plain.nii.gz").get_fdata(), cohort.pixels[6, 0])


def test_an_exported_image_is_the_bilinear_resize(tmp_path):
    picture().save(tmp_path / "a.png")
    export_samples(prepared(tmp_path, [{"path": "a.png"}], for_prediction=True), OwnedFolder(tmp_path / "out"))
    with Image.open(tmp_path / "out/a.png") as exported:
        assert exported.tobytes() == picture().resize((8, 8), Image.Resampling.BILINEAR).tobytes()
