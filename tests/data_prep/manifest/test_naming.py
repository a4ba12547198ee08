import pytest

from data_prep.errors import InputError
from data_prep.manifest.samples import read_manifest
from tests.data_prep.making import settings_for


def manifest_of(folder, patients, labels="abab", **options):
    rows = [{"path": f"{n}.png", "patient": own, "label": labels[n]} for n, own in enumerate(patients)]
    for row in rows:
        (folder / row["path"]).touch()
    return read_manifest(settings_for(folder, rows, **options))


@pytest.mark.parametrize("alike", [["1", "1.0"], ["1", "1,00"], ["007", "7.0"]])
def test_a_patient_who_was_once_a_real_number_is_not_taken_for_two(tmp_path, alike):
    with pytest.raises(InputError, match=r"rows 2, 3: the patients .* may be one person"):
        manifest_of(tmp_path, [*alike, "2", "3"])


@pytest.mark.parametrize(
    "patients",
    [["007", "07", "7"], ["1.1", "1.10", "1.0", "2.0"], ["1e5", "3E2"], ["MAR-01", "12-01-03"], ["1" * 17, "2" * 17]],
)
def test_ids_that_only_resemble_mangled_ones_are_kept(tmp_path, patients):
    assert manifest_of(tmp_path, patients).samples["patient"].tolist() == patients


@pytest.mark.parametrize(
    ("patient", "cause"),
    [(own, "scientific notation") for own in ("1.23457E+11", "1,2E+11", "1e+05")]
    + [(own, "a date") for own in ("2-Jan", "Mar-01", "02. Okt", "1/2/2024", "2024-01-02 00:00:00", "01월 02일")]
    + [("#N/A", "an error"), ("#REF!", "an error")],
)
def test_an_id_that_a_spreadsheet_rewrote_is_refused_with_the_cause(tmp_path, patient, cause):
    with pytest.raises(InputError, match=f"rows 3, 4: the patient .* looks like .*{cause}"):
        manifest_of(tmp_path, ["p1", patient, patient, "p2"])


def test_long_ids_that_lost_their_last_digits_are_refused(tmp_path):
    with pytest.raises(InputError, match="rounded to 15 digits"):
        manifest_of(tmp_path, [f"12345678901234{n}000" for n in range(1, 5)])


def test_labels_that_were_once_real_numbers_are_the_same_classes(tmp_path):
    manifest = manifest_of(tmp_path, "pqrs", ["0", "0.0", "1,0", "1"], positive="1.0")
    assert (manifest.samples["label"].tolist(), manifest.positive) == (["0", "0", "1", "1"], "1")


def test_exclusions_are_counted_in_samples_and_in_whole_patients(tmp_path):
    manifest = manifest_of(tmp_path, "ppqqrs", "ababab", exclude=["0", "q"])
    assert (manifest.excluded, manifest.exclusions) == ({"0": "p", "2": "q", "3": "q"}, {"samples": 3, "patients": 1})


def test_the_column_that_gives_the_folds_stays_under_its_own_name_too(tmp_path):
    rows = [{"path": f"{n}.png", "patient": n, "label": "ab"[n], "Hospital": ["Bonn", "Oslo"][n]} for n in range(2)]
    for row in rows:
        (tmp_path / row["path"]).touch()
    samples = read_manifest(settings_for(tmp_path, rows, columns={"fold": "hospital"})).samples
    assert samples["fold"].tolist() == samples["Hospital"].tolist() == ["Bonn", "Oslo"]
