import numpy as np
import pandas as pd
import pytest
import SimpleITK as sitk
from PIL import Image
from scipy.stats import chi2_contingency
from sklearn.metrics import roc_auc_score

from data_prep.audit import confounds
from data_prep.audit.confounds import label_predictors
from data_prep.audit.findings import audit, fingerprints, seen_before
from data_prep.errors import InputError
from data_prep.sampling import signatures
from tests.data_prep.making import crop_rows, picture, prepared, save_nifti, voxels


def image_rows(folder, count=6):
    for number in range(count):
        picture(number).save(folder / f"s{number}.png")
    return [{"path": f"s{n}.png", "patient": f"p{n}", "label": "ab"[n % 2]} for n in range(count)]


def reoriented(source, target):
    sitk.WriteImage(sitk.DICOMOrient(sitk.ReadImage(source, sitk.sitkFloat32), "PIR"), target)


def test_the_same_pixels_under_two_patients_are_refused_whatever_the_format(tmp_path):
    rows = crop_rows(tmp_path)
    reoriented(tmp_path / "s0.nii.gz", tmp_path / "t.mha")
    save_nifti(tmp_path / "u.nii", 2 * voxels(1))
    rows += [{"path": name, "patient": name, "label": "a"} for name in ("t.mha", "u.nii")]
    with pytest.raises(InputError, match=r'(?s)s0 \(patient p0, a\) and t .*s1 .* and u .*exclude: \["t", "u"\]'):
        audit(prepared(tmp_path, rows))
    assert audit(prepared(tmp_path, exclude=["t", "u"])) == []


def test_copies_within_a_patient_are_findings(tmp_path):
    rows = image_rows(tmp_path)
    picture(0).save(tmp_path / "t.bmp")
    findings = audit(prepared(tmp_path, [*rows, {"path": "t.bmp", "patient": "p0", "label": "b"}], size=32))
    assert [finding.kind for finding in findings] == ["repeated_samples", "conflicting_labels"]


@pytest.mark.parametrize("kind", ["image", "volume"])
def test_near_copies_are_listed_and_summaries_hold_no_ids(tmp_path, kind):
    if kind == "image":
        rows, name = image_rows(tmp_path), "t.jpg"
        picture(0).resize((100, 75)).point(lambda value: 0.9 * value).save(tmp_path / name, quality=70)
    else:
        rows, name = crop_rows(tmp_path), "t.nii"
        save_nifti(tmp_path / name, voxels(0) + voxels(9) // 20)
    findings = audit(prepared(tmp_path, [*rows, {"path": name, "patient": "q", "label": "b"}], size=32))
    pair = ["s0 (patient p0, a) and t (patient q, b)"]
    assert [(found.kind, found.details) for found in findings] == [("near_copies", pair), ("conflicting_labels", pair)]
    assert not any("s0" in finding.summary or "p0" in finding.summary for finding in findings)


@pytest.mark.parametrize("turn", list(Image.Transpose), ids=lambda turn: turn.name)
def test_a_flipped_or_turned_image_is_a_near_copy(tmp_path, turn):
    picture(0).transpose(turn).save(tmp_path / "t.png")
    [found] = audit(
        prepared(tmp_path, [*image_rows(tmp_path), {"path": "t.png", "patient": "q", "label": "a"}], size=32)
    )
    assert (found.kind, found.details) == ("near_copies", ["s0 (patient p0, a) and t (patient q, a)"])


def test_blocks_find_what_a_full_comparison_finds(monkeypatch):
    monkeypatch.setattr(signatures, "BLOCK", 7)
    signs, groups = np.random.default_rng(0).choice([-1.0, 1.0], (30, 64)), np.arange(30) // 3
    distances = np.where(groups[:, None] == groups, 1, (signs[:, None] != signs).mean(axis=2))
    rows, closest = signatures.closest(signs, signs, groups)
    assert (rows.tolist(), closest.tolist()) == (distances.argmin(axis=1).tolist(), distances.min(axis=1).tolist())


def cohort_table(seed, patients=200, each=1):
    random = np.random.default_rng(seed)
    ill = np.arange(patients) < patients / 3
    table = pd.DataFrame(
        {
            "patient": np.arange(patients),
            "label": np.where(ill, "ill", "well"),
            "accession": 5000 + np.arange(patients),
            "note": [f"seen {number}" for number in range(patients)],
            "ward": random.integers(0, 6, patients),
            "weight": random.normal(70, 9, patients).round(1),
            "site": np.where(random.random(patients) < np.where(ill, 0.85, 0.2), "north", "south"),
            "age": (random.normal(50, 8, patients) + 14 * ill).round(),
        }
    )
    return table.loc[table.index.repeat(each)].reset_index(names="sample").astype(str)


def test_a_site_and_an_age_that_predict_the_label_are_found_but_ids_are_not():
    table = cohort_table(0)
    found = {predictor.column: predictor.auroc for predictor in label_predictors(table)}
    assert set(found) == {"site", "age"}
    assert found["site"] == pytest.approx(roc_auc_score(table["label"] == "ill", table["site"] == "north"))


def test_many_samples_of_few_patients_raise_no_false_alarm():
    tables = (cohort_table(seed, patients=30, each=20).drop(columns=["site", "age"]) for seed in range(20))
    assert not any(list(label_predictors(table)) for table in tables)


def test_the_test_of_independence_equals_scipys():
    table = np.array([[12, 5, 3], [4, 9, 8]])
    assert confounds._chance_of(table) == pytest.approx(chi2_contingency(table).pvalue)


def test_a_trained_on_volume_is_known_under_another_name_format_and_axis_order(tmp_path):
    known = fingerprints(prepared(tmp_path, crop_rows(tmp_path)))
    reoriented(tmp_path / "s1.nii.gz", tmp_path / "old.nrrd")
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
