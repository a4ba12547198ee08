import os
import shutil
from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk

from data_prep.cohort import cache
from data_prep.cohort.cache import Cache
from data_prep.cohort.prepare import prepare
from data_prep.errors import InputError
from data_prep.manifest.samples import read_manifest
from data_prep.sampling.samples import CropQuality, ScanSamples
from tests.data_prep.making import (
    crop_rows,
    prepared,
    settings_for,
    voxels,
)


def test_an_edit_that_keeps_size_and_date_in_a_detached_data_file_is_noticed(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "SETTLED_SECONDS", -1)
    rows = crop_rows(tmp_path)
    sitk.WriteImage(sitk.GetImageFromArray(voxels(7)), tmp_path / "s0.nhdr")
    rows[0]["path"] = "s0.nhdr"
    before, stat = prepared(tmp_path, rows), (tmp_path / "s0.raw").stat()
    (tmp_path / "s0.raw").write_bytes(voxels(8).tobytes())
    os.utime(tmp_path / "s0.raw", ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert prepared(tmp_path).pixel_hashes[0] != before.pixel_hashes[0]


def test_a_cache_entry_cut_short_is_made_again(tmp_path):
    first = prepared(tmp_path, crop_rows(tmp_path))
    entries = list((tmp_path / ".nestfold-cache").rglob("*.npz"))
    assert len(entries) == 4
    for length, entry in enumerate(entries):
        entry.write_bytes(entry.read_bytes()[: 100 * length])
    np.testing.assert_array_equal(prepared(tmp_path, into="again").pixels, first.pixels)


def test_an_entry_damaged_anywhere_is_made_again(tmp_path):
    first = np.array(prepared(tmp_path, crop_rows(tmp_path)).pixels)
    entry = next((tmp_path / ".nestfold-cache").rglob("*.npz"))
    whole = entry.read_bytes()
    for place in range(0, len(whole), len(whole) // 25):
        entry.write_bytes(whole[:place] + bytes([whole[place] ^ 0x55]) + whole[place + 1 :])
        np.testing.assert_array_equal(prepared(tmp_path, into=f"again{place}").pixels, first)


def test_a_cache_deleted_during_preparation_is_made_again_and_stays_out_of_git(tmp_path):
    rows = crop_rows(tmp_path)
    first, settings = prepared(tmp_path, rows, cache="other"), settings_for(tmp_path, rows)

    def delete(done, total):
        shutil.rmtree(settings.cache, ignore_errors=True)

    again = prepare(read_manifest(settings), settings, tmp_path / "again", workers=1, progress=delete)
    np.testing.assert_array_equal(again.pixels, first.pixels)
    assert (settings.cache / "scans/.gitignore").read_text() == "*\n"


@pytest.mark.parametrize("name", ["scans/.gitignore", "scans/patient1.nii"])
def test_a_users_folder_is_not_taken_for_the_cache(tmp_path, name):
    (tmp_path / "scans").mkdir()
    (tmp_path / name).write_text("mine")
    with pytest.raises(InputError, match="holds other files"):
        prepared(tmp_path, crop_rows(tmp_path), cache=".")
    assert [file.read_text() for file in (tmp_path / "scans").iterdir()] == ["mine"]


@pytest.mark.parametrize("facts", [{}, {"lesions": [[1, 2, 3, 4.5]]}, {"quality": CropQuality(0.9, 1.0, None)}])
def test_an_entry_comes_back_as_stored(tmp_path, facts):
    stored = prepared(tmp_path, crop_rows(tmp_path))
    scans = Cache(tmp_path / ".nestfold-cache", tmp_path / "cohort.csv")
    changed = [replace(scans.facts(next(scans.folder.rglob("*.npz")).stem)[0], **facts)]
    scans.store("key", ScanSamples(stored.pixels[:1], changed, stored.thumbnails[0]))
    assert scans.facts("key") == changed
