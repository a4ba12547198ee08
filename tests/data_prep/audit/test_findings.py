import pytest
from PIL import Image

from data_prep.audit.findings import audit
from data_prep.errors import InputError
from tests.data_prep.making import crop_rows, image_rows, picture, prepared, save_nifti, save_reoriented, voxels


def test_the_same_pixels_under_two_patients_are_refused_whatever_the_format(tmp_path):
    rows = crop_rows(tmp_path)
    save_reoriented(tmp_path / "s0.nii.gz", tmp_path / "t.mha")
    save_nifti(tmp_path / "u.nii", 2 * voxels(2))
    rows += [{"path": name, "patient": name, "label": "a"} for name in ("t.mha", "u.nii")]
    with pytest.raises(InputError, match=r'(?s)s0 \(patient p0, a\) and t .*s2 .* and u .*exclude: \["t", "u"\]'):
        audit(prepared(tmp_path, rows))
    assert audit(prepared(tmp_path, exclude=["t", "u"])).findings == []


def test_copies_within_a_patient_are_findings(tmp_path):
    rows = image_rows(tmp_path)
    picture(0).save(tmp_path / "t.bmp")
    findings = audit(prepared(tmp_path, [*rows, {"path": "t.bmp", "patient": "p0", "label": "b"}], size=32)).findings
    assert [finding.kind for finding in findings] == ["repeated_samples", "conflicting_labels"]


@pytest.mark.parametrize("kind", ["image", "volume"])
def test_near_copies_are_listed_and_summaries_hold_no_ids(tmp_path, kind):
    if kind == "image":
        rows, name = image_rows(tmp_path), "t.jpg"
        picture(0).resize((100, 75)).point(lambda value: 0.9 * value).save(tmp_path / name, quality=70)
    else:
        rows, name = crop_rows(tmp_path), "t.nii"
        save_nifti(tmp_path / name, voxels(0) + voxels(9) // 20)
    findings = audit(prepared(tmp_path, [*rows, {"path": name, "patient": "q", "label": "b"}], size=32)).findings
    pair = ["s0 (patient p0, a) and t (patient q, b)"]
    assert [(found.kind, found.details) for found in findings] == [("near_copies", pair), ("conflicting_labels", pair)]
    assert not any("s0" in finding.summary or "p0" in finding.summary for finding in findings)


@pytest.mark.parametrize("turn", list(Image.Transpose), ids=lambda turn: turn.name)
def test_a_flipped_or_turned_image_is_a_near_copy(tmp_path, turn):
    picture(0).transpose(turn).save(tmp_path / "t.png")
    [found] = audit(
        prepared(tmp_path, [*image_rows(tmp_path), {"path": "t.png", "patient": "q", "label": "a"}], size=32)
    ).findings
    assert (found.kind, found.details) == ("near_copies", ["s0 (patient p0, a) and t (patient q, a)"])


def test_patients_joined_through_copies_are_one_unit_and_the_groups_are_counted(tmp_path):
    rows = image_rows(tmp_path)
    for number, patient in ((1, "x"), (3, "x"), (4, "p"), (4, "y")):
        picture(number).crop((4, 3 + (patient == "y"), 60, 44)).save(tmp_path / f"{patient}{number}.jpg")
        rows.append({"path": f"{patient}{number}.jpg", "patient": patient, "label": "ab"[number % 2]})
    cohort = prepared(tmp_path, rows)
    found, patients = audit(cohort), cohort.samples["patient"].tolist()
    joined = {patient: unit for patient, unit in zip(patients, found.units, strict=True) if patient != unit}
    assert joined == {"p3": "p1", "x": "p1", "p4": "p", "y": "p"}
    assert "join 6 patients into 2 groups, of at most 3" in found.findings[0].summary
    ignored = audit(cohort, "ignore")
    assert (ignored.units, ignored.findings[0].details) == (patients, found.findings[0].details)

    relabelled = [row | {"label": "ab"[number // 5]} for number, row in enumerate(rows)]
    assert audit(prepared(tmp_path, relabelled, size=24)).units == found.units


def test_the_advice_leaves_out_both_of_two_copies_with_different_labels(tmp_path):
    picture(0).save(tmp_path / "t.bmp")
    rows = [*image_rows(tmp_path), {"path": "t.bmp", "patient": "q", "label": "b"}]
    with pytest.raises(InputError, match=r'(?s)different labels.*exclude: \["s0", "t"\]'):
        audit(prepared(tmp_path, rows))


def test_one_patient_id_does_not_hide_near_copies_with_different_labels(tmp_path):
    picture(0).crop((4, 3, 60, 44)).save(tmp_path / "t.jpg")
    rows = [*image_rows(tmp_path), {"path": "t.jpg", "patient": "p0", "label": "b"}]
    [found] = audit(prepared(tmp_path, rows)).findings
    assert (found.kind, found.details) == ("conflicting_labels", ["s0 (patient p0, a) and t (patient p0, b)"])
    assert found.advice.endswith('exclude: ["s0", "t"]')
