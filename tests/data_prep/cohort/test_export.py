import nibabel
import numpy as np
from PIL import Image

from data_prep.cohort.export import export_samples
from data_prep.owned_folder import OwnedFolder
from tests.data_prep.making import AFFINE, crop_rows, picture, prepared, save_nifti


def test_exports_have_safe_distinct_names_and_the_prepared_pixels(tmp_path):
    ids = ["../x", "..\\x", "=1+1", "A", "a", "con", "plain", "z" * 300]
    rows = [row | {"sample": own} for row, own in zip(crop_rows(tmp_path, len(ids)), ids, strict=True)]
    cohort = prepared(tmp_path, rows)
    export_samples(cohort, OwnedFolder(tmp_path / "out"))
    assert len({file.name.casefold() for file in (tmp_path / "out").glob("[!.]*.nii.gz")}) == len(ids)
    np.testing.assert_array_equal(nibabel.load(tmp_path / "out/plain.nii.gz").get_fdata(), cohort.pixels[6, 0])


def test_an_export_lies_over_its_scan_with_true_spacing_and_channels_on_the_fourth_axis(tmp_path):
    places = nibabel.affines.apply_affine(AFFINE, np.moveaxis(np.indices((20, 24, 12)), 0, -1))
    row = {name: save_nifti(tmp_path / f"{name}.nii", places[..., axis]).name for axis, name in ((0, "r"), (2, "s"))}
    options = {"size": [8, 8, 4], "spacing": [1, 1, 2], "crop": "point", "intensity": {"window": [-50, 50]}}
    rows = [row | {"x": 9, "y": 20, "z": 22}]
    cohort = prepared(tmp_path, rows, for_prediction=True, channels=["r", "s"], **options)
    export_samples(cohort, OwnedFolder(tmp_path / "out"))
    exported = nibabel.load(tmp_path / "out/r.nii.gz")
    assert (exported.shape, exported.header.get_zooms()[:3]) == ((8, 8, 4, 2), (1, 1, 2))
    expected = nibabel.affines.apply_affine(exported.affine, np.moveaxis(np.indices((8, 8, 4)), 0, -1))
    np.testing.assert_allclose(50 * exported.get_fdata(), expected[..., [0, 2]], atol=0.02)
    np.testing.assert_allclose(expected.mean(axis=(0, 1, 2)), [9, 20, 22])


def test_an_exported_image_is_the_bilinear_resize(tmp_path):
    picture().save(tmp_path / "a.png")
    export_samples(
        prepared(tmp_path, [{"path": "a.png"}], for_prediction=True, stretch=True), OwnedFolder(tmp_path / "out")
    )
    with Image.open(tmp_path / "out/a.png") as exported:
        assert exported.tobytes() == picture().resize((8, 8), Image.Resampling.BILINEAR).tobytes()
