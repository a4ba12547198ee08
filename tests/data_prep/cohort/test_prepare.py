import shutil
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest

from data_prep.cohort.prepare import prepare
from data_prep.cohort.prepared import Cohort
from data_prep.errors import InputError
from data_prep.manifest.samples import read_manifest
from data_prep.sampling import volumes
from tests.data_prep.making import (
    crop_rows,
    picture,
    prepared,
    save_nifti,
    settings_for,
    voxels,
)


@pytest.fixture
def reads(monkeypatch):
    """The names of the files that are decoded."""
    names, read_volume = [], volumes.read_volume
    monkeypatch.setattr(volumes, "read_volume", lambda path, **how: names.append(path.name) or read_volume(path, **how))
    return names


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


@pytest.mark.slow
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


@pytest.mark.slow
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
