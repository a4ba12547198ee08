import json

import numpy as np
import pandas as pd
from PIL import Image

from data_prep.audit.fingerprints import fingerprints, seen_before
from data_prep.cohort.prepare import prepare
from data_prep.cohort.preprocessing import load_preprocessing
from data_prep.manifest.samples import read_manifest
from data_prep.manifest.table import write_table
from tests.data_prep.making import (
    REPOSITORY,
    crop_rows,
    image_rows,
    picture,
    prepared,
    save_nifti,
    save_reoriented,
    voxels,
)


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


def test_a_model_of_format_1_knows_its_training_images_and_no_others(tmp_path):
    study = REPOSITORY / "tests/formats/1/images"
    folds = pd.read_csv(study / "run/folds.csv")
    for name, pixels in zip(folds["sample"], np.load(study / "run/prepared/pixels.npy"), strict=True):
        Image.fromarray(np.moveaxis(pixels, 0, -1)[:, ::-1]).save(tmp_path / f"{name}.png")
    write_table(tmp_path / "new.csv", [{"path": f"{name}.png"} for name in folds["sample"]])
    settings = load_preprocessing(study / "model", manifest=tmp_path / "new.csv", cache=tmp_path / "cache")
    cohort = prepare(read_manifest(settings, for_prediction=True), settings, tmp_path / "prepared")
    known = json.loads((study / "model/model.json").read_bytes())["fingerprints"]
    assert seen_before(cohort, known) == folds["sample"][folds["part"] != "test"].tolist()
