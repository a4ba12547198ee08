import pytest
from PIL import Image

from data_prep.audit.findings import audit
from data_prep.errors import InputError
from tests.data_prep.making import crop_rows, image_rows, picture, prepared, save_nifti, save_reoriented, voxels


def test_the_same_pixels_under_two_patients_are_refused_whatever_the_format(tmp_path):
    rows = crop_rows(tmp_path)
    save_reoriented(tmp_path / "s0.nii.gz", tmp_path / "t.mha")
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
