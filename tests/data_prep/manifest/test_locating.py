import os
import sys
import unicodedata

import pytest

from data_prep.manifest.table import read_table, write_table
from tests.data_prep.making import picture, prepared, save_nifti, save_reoriented, voxels

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse or mend such names")
STORED = {
    "decomposed": lambda name: unicodedata.normalize("NFD", name),
    "latin-1": lambda name: os.fsdecode(name.encode("latin-1")),
}


@pytest.mark.parametrize("stored", STORED.values(), ids=STORED)
@pytest.mark.parametrize("ending", ["png", "nii.gz", "mha", "MHA"])
def test_a_name_is_found_however_its_accents_are_stored(tmp_path, stored, ending):
    plain = tmp_path / f"plain.{ending.lower()}"
    if ending == "png":
        picture().save(plain)
    else:
        save_reoriented(save_nifti(tmp_path / "source.nii", voxels()), plain)
    expected = prepared(tmp_path, [{"path": plain.name}], for_prediction=True, cache="first").pixel_hashes
    (tmp_path / stored("Zürich")).mkdir()
    plain.rename(tmp_path / stored(name := f"Zürich/lésion.{ending}"))
    cohort = prepared(tmp_path, [{"path": name}], for_prediction=True, into="again")
    assert (cohort.samples["sample"].tolist(), cohort.pixel_hashes) == (["lésion"], expected)


def test_a_latin_1_name_is_written_to_a_manifest_as_text(tmp_path):
    write_table(tmp_path / "t.csv", [{"path": STORED["latin-1"]("é.png"), "label": "a"}])
    assert read_table(tmp_path / "t.csv")["path"].tolist() == ["é.png"]
