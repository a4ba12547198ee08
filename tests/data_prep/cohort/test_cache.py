import os
import shutil
import subprocess
import sys
import tracemalloc

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from PIL import Image

from data_prep.cohort import cache, scans
from data_prep.cohort.export import export_samples
from data_prep.cohort.prepare import prepare
from data_prep.cohort.prepared import Cohort
from data_prep.errors import InputError
from data_prep.manifest.samples import read_manifest
from tests.data_prep.making import crop_rows, picture, prepared, save_nifti, settings_for, voxels


@pytest.fixture
def reads(monkeypatch):
    """The names of the files that are decoded."""
    names, read_volume = [], scans.read_volume
    monkeypatch.setattr(scans, "read_volume", lambda path, **how: names.append(path.name) or read_volume(path, **how))
    return names


def test_a_crop_of_the_right_size_is_only_rescaled(tmp_path):
    rows = crop_rows(tmp_path)
    cube = voxels(shape=(8, 8, 8))
    save_nifti(tmp_path / "s0.nii.gz", cube[::-1], np.diag([-1, 1, 1, 1]))
    cohort = prepared(tmp_path, rows)
    assert (cohort.pixels.dtype, cohort.pixels.shape) == (np.float16, (4, 1, 8, 8, 8))
    np.testing.assert_allclose(cohort.pixels[0, 0], np.interp(cube, (cube.min(), cube.max()), (-1, 1)), atol=1e-3)


def test_only_what_changed_is_redone(tmp_path, reads):
    rows = crop_rows(tmp_path)
    before = prepared(tmp_path, rows)
    written = before.pixels_file.stat().st_ino
    assert prepared(tmp_path, rows[::-1]).pixels_file.stat().st_ino == written
    rows[0]["label"] = "b"
    assert prepared(tmp_path, rows).samples["label"].tolist() == ["b", "b", "a", "b"]
    save_nifti(tmp_path / "s2.nii.gz", voxels(99))
    after = prepared(tmp_path)
    assert reads[4:] == ["s2.nii.gz"]
    assert (np.array(before.pixel_hashes) == after.pixel_hashes).tolist() == [True, True, False, True]
    assert prepared(tmp_path, size=10).pixels.shape[-1] == 10


def test_an_edit_that_keeps_size_and_date_in_a_detached_data_file_is_noticed(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "SETTLED_SECONDS", -1)
    rows = crop_rows(tmp_path)
    sitk.WriteImage(sitk.GetImageFromArray(voxels(7)), tmp_path / "s0.nhdr")
    rows[0]["path"] = "s0.nhdr"
    before, stat = prepared(tmp_path, rows), (tmp_path / "s0.raw").stat()
    (tmp_path / "s0.raw").write_bytes(voxels(8).tobytes())
    os.utime(tmp_path / "s0.raw", ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert prepared(tmp_path).pixel_hashes[0] != before.pixel_hashes[0]


def test_an_interrupted_preparation_keeps_the_old_cohort_and_continues(tmp_path, reads):
    rows = crop_rows(tmp_path, 40)
    prepared(tmp_path, rows[:2])

    def interrupt(done, total):
        if done == 5:
            raise KeyboardInterrupt

    settings = settings_for(tmp_path, rows)
    with pytest.raises(KeyboardInterrupt):
        prepare(read_manifest(settings), settings, tmp_path / "prepared", workers=1, progress=interrupt)
    assert len(reads) < 40
    assert len(Cohort.open(tmp_path / "prepared").pixels) == 2
    assert len(prepared(tmp_path).pixels) == len(reads) == 40


def test_a_cache_entry_cut_short_is_made_again(tmp_path):
    first = prepared(tmp_path, crop_rows(tmp_path))
    for length, entry in enumerate((tmp_path / ".nestfold-cache").rglob("*.npz")):
        entry.write_bytes(entry.read_bytes()[: 100 * length])
    np.testing.assert_array_equal(prepared(tmp_path, into="again").pixels, first.pixels)


def test_a_sample_depends_on_neither_the_workers_nor_the_other_files(tmp_path):
    rows = crop_rows(tmp_path, 6)
    fewer = prepared(tmp_path, rows[:2], into="fewer", cache="other")
    np.testing.assert_array_equal(prepared(tmp_path, rows, workers=3).pixels[:2], fewer.pixels)


def test_every_unusable_file_is_named_and_the_advice_works(tmp_path):
    rows = crop_rows(tmp_path)
    (tmp_path / "s0.nii.gz").write_bytes(b"")
    save_nifti(tmp_path / "s3.nii.gz", 0 * voxels())
    with pytest.raises(InputError, match=r'(?s)row 2, s0.nii.gz.*row 5, s3.nii.gz.*exclude: \["s0", "s3"\]'):
        prepared(tmp_path, rows)
    assert prepared(tmp_path, exclude=["s0", "s3"]).samples["sample"].tolist() == ["s1", "s2"]


def test_the_folder_opens_anywhere_and_holds_no_path(tmp_path):
    pixels = np.array(prepared(tmp_path / "a", crop_rows(tmp_path / "a")).pixels)
    (tmp_path / "a/prepared").rename(tmp_path / "moved")
    shutil.rmtree(tmp_path / "a")
    np.testing.assert_array_equal(Cohort.open(tmp_path / "moved").pixels, pixels)
    assert tmp_path.name not in (tmp_path / "moved/cohort.json").read_text()


def test_memory_holds_a_few_samples_not_the_cohort(tmp_path):
    rows = [{"path": f"{n}.png", "patient": n, "label": "ab"[n % 2]} for n in range(60)]
    for number, row in enumerate(rows):
        picture(number, (8, 8)).save(tmp_path / row["path"])
    prepared(tmp_path, rows[:2])
    tracemalloc.start()
    cohort = prepared(tmp_path, rows, size=512)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < cohort.pixels.nbytes / 4


def test_workers_run_from_a_script_without_a_main_guard(tmp_path):
    settings_for(tmp_path, crop_rows(tmp_path))
    (tmp_path / "script.py").write_text(
        "from pathlib import Path\n"
        "from data_prep.manifest.samples import read_manifest\n"
        "from data_prep.cohort.prepare import prepare\n"
        "from data_prep.settings import DataSettings\n"
        "settings = DataSettings(manifest='cohort.csv', positive='a')\n"
        "print(len(prepare(read_manifest(settings), settings, Path('out'), workers=2).samples))\n"
    )
    assert subprocess.check_output([sys.executable, "script.py"], cwd=tmp_path, text=True) == "4\n"


def test_exports_have_safe_distinct_names_and_the_prepared_pixels(tmp_path):
    ids = ["../x", "..\\x", "=1+1", "A", "a", "con", "plain", "z" * 300]
    rows = [row | {"sample": own} for row, own in zip(crop_rows(tmp_path, len(ids)), ids, strict=True)]
    cohort = prepared(tmp_path, rows)
    export_samples(cohort, tmp_path / "out")
    assert len({file.name.casefold() for file in (tmp_path / "out").glob("[!.]*.nii.gz")}) == len(ids)
    np.testing.assert_array_equal(nibabel.load(tmp_path / "out/plain.nii.gz").get_fdata(), cohort.pixels[6, 0])


def test_an_exported_image_is_the_bilinear_resize(tmp_path):
    picture().save(tmp_path / "a.png")
    export_samples(prepared(tmp_path, [{"path": "a.png"}], for_prediction=True), tmp_path / "out")
    with Image.open(tmp_path / "out/a.png") as exported:
        assert exported.tobytes() == picture().resize((8, 8), Image.Resampling.BILINEAR).tobytes()
