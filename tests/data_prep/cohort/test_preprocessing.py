import shutil

import numpy as np
import pytest
import SimpleITK as sitk

from data_prep.cohort.prepare import prepare
from data_prep.cohort.preprocessing import load_preprocessing, save_preprocessing, template_is_a_patient
from data_prep.manifest.samples import read_manifest
from tests.data_prep.making import prepared, settings_for


@pytest.mark.slow
def test_a_template_that_is_a_patients_scan_is_recognised_in_another_format(tmp_path, sinuses):
    folder, section, cohort = sinuses
    sitk.WriteImage(sitk.ReadImage(folder / "template.nii.gz"), tmp_path / "h.nrrd")
    options = section | {"manifest": "cohort.csv", "template": folder / "template.nii.gz"}
    assert template_is_a_patient(prepared(tmp_path, [{"path": "h.nrrd"}], for_prediction=True, **options))
    assert not template_is_a_patient(cohort)


@pytest.mark.slow
def test_saved_preprocessing_repeats_the_pixels_exactly(tmp_path, sinuses):
    folder, _, cohort = sinuses
    save_preprocessing(cohort, tmp_path / "model")
    shutil.copy(folder / "heads/head002.nii.gz", tmp_path / "new.nii.gz")
    manifest = settings_for(tmp_path, [{"File": "new.nii.gz"}]).manifest
    settings = load_preprocessing(tmp_path / "model", manifest=manifest, cache=tmp_path / "c", columns={"path": "File"})
    again = prepare(read_manifest(settings, for_prediction=True), settings, tmp_path / "again", workers=1)
    np.testing.assert_array_equal(again.pixels, cohort.pixels[2:4])
