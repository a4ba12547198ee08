import json
import os

import numpy as np
import pytest
import SimpleITK as sitk

from data_prep.cohort import cache
from data_prep.cohort.cache import Cache
from data_prep.sampling.samples import CropQuality, SampleFacts, ScanSamples
from tests.data_prep.making import (
    crop_rows,
    prepared,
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


@pytest.mark.parametrize(
    ("facts", "saved"),
    [
        ({}, {}),
        ({"lesions": []}, {"lesions": []}),
        ({"lesions": [[1, 2, 3, 4.5]]}, {"lesions": [[1, 2, 3, 4.5]]}),
        ({"quality": CropQuality(0.9, 1.0, None)}, {"match": 0.9, "coverage": 1.0, "doubt": None}),
    ],
)
def test_an_entry_keeps_its_layout_and_comes_back_as_stored(tmp_path, facts, saved):
    scans, stored = Cache(tmp_path, tmp_path / "cohort.csv"), [SampleFacts("p", "s", "f", **facts)]
    scans.store("key", ScanSamples(voxels()[None, None], stored))
    assert scans.facts("key") == stored
    with np.load(scans.path("key")) as entry:
        parts = json.loads(entry["facts"].tobytes())["parts"]
    assert parts == [saved | {"pixel_hash": "p", "scan_hash": "s", "signature": "f"}]
