import sys
import threading
import time
import tracemalloc

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from threadpoolctl import threadpool_info

from data_prep import memory_budget
from data_prep.cohort.pipeline import Pipeline
from data_prep.errors import InputError
from data_prep.manifest.samples import read_manifest
from data_prep.sampling import volumes
from tests.data_prep.making import (
    AFFINE,
    crop_rows,
    picture,
    prepared,
    python,
    save_dicom,
    save_nifti,
    settings_for,
    voxels,
)

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="these limits are Linux's")

MIB = 2**20


@pytest.mark.parametrize(
    ("workers", "cores", "spare", "expected"), [(None, 3, 500, 3), (2, 3, 500, 2), (6, 1, 500, 1), (6, 6, 40, 2)]
)
def test_scans_at_once(large_machine, monkeypatch, tmp_path, workers, cores, spare, expected):
    rows = crop_rows(tmp_path, 6)
    for number, row in enumerate(rows):
        save_nifti(tmp_path / row["path"], voxels(number, (64, 64, 64)))  # each reserves 13 MB
    monkeypatch.setenv("SLURM_CPUS_ON_NODE", str(cores))
    monkeypatch.setattr(memory_budget, "spare_memory", lambda: spare * MIB)
    together, inside, counts, whole_grid = threading.Barrier(expected, timeout=60), [], [], volumes.whole_grid

    def watched(volume, preprocessing):
        inside.append(None)
        together.wait()
        time.sleep(0.05)  # time for a scan too many to join them
        counts.append(len(inside))
        assert {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"} == {1}
        inside.pop()
        return whole_grid(volume, preprocessing)

    monkeypatch.setattr(volumes, "whole_grid", watched)
    prepared(tmp_path, rows, workers=workers)
    assert max(counts) == expected


@pytest.mark.parametrize("form", ["int16", "uint8", "float64", "holes", "scaled", "dicom", "tilted", "large sample"])
def test_a_volume_takes_no_more_than_it_reserves_and_a_tilted_one_most_of_that(tmp_path, form):
    rows, size = crop_rows(tmp_path, 2), 64 if form == "large sample" else 8
    array = voxels(shape=(200, 200, 60))
    if form in ("dicom", "tilted", "large sample"):
        tilt = np.eye(4)
        tilt[1, 2] = 0 if form == "dicom" else 0.3
        save_dicom(tmp_path / "series", voxels() if form == "large sample" else array, tilt @ AFFINE)
        rows[0]["path"] = "series"
    else:
        stored = np.where(array % 2, np.nan, array.astype(np.float32)) if form == "holes" else array
        stored = stored.astype(form) if form in ("uint8", "float64") else stored
        image = nibabel.Nifti1Image(stored, AFFINE)
        if form == "scaled":
            image.header.set_slope_inter(0.5, 3)
        nibabel.save(image, tmp_path / rows[0]["path"])
    reserved, (source, small) = [], sorted(read_manifest(settings_for(tmp_path, rows)).sources, key=lambda s: s.rows)
    study = settings_for(tmp_path, size=size)
    pipeline = Pipeline("volume", study)
    pipeline.sampler(small, memory_budget.reserve_nothing)  # for its imports
    tracemalloc.start()
    try:
        pipeline.sampler(source, reserved.append)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (0.75 if form == "tilted" else 0) < peak / (max(reserved) + pipeline.working_space) <= 1


@pytest.mark.parametrize(
    ("name", "foreseen"), [("large.mha", True), ("large.mha", False), ("large.nii", False), ("large.png", False)]
)
@pytest.mark.slow
def test_running_out_of_memory_names_the_scan_and_the_mend(tmp_path, name, foreseen):
    if name.endswith("png"):
        picture().resize((4000, 4000), 0).save(tmp_path / name, compress_level=1)
        picture().save(tmp_path / (small := "small.png"))
    else:
        array = np.zeros((400, 256, 256), np.float32)
        array[:100] = 1
        sitk.WriteImage(sitk.GetImageFromArray(array), tmp_path / name)
        sitk.WriteImage(sitk.GetImageFromArray(voxels()), tmp_path / (small := "small.mha"))
    settings_for(
        tmp_path, [{"path": small, "patient": "p", "label": "a"}, {"path": name, "patient": "q", "label": "b"}]
    )
    said = python(f"""
import pathlib, resource, psutil, SimpleITK
import numpy as np
import data_prep.cohort.writing
from data_prep import errors, memory_budget
from tests.data_prep.making import prepared

def limited():
    resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 40_000_000, resource.RLIM_INFINITY))
    return spare_memory() if {foreseen} else 10**12

spare_memory, memory_budget.spare_memory = memory_budget.spare_memory, limited
np.eye(300) @ np.eye(300)  # OpenBLAS takes its buffer on first use, and exits if it cannot
try:
    prepared(pathlib.Path({str(tmp_path)!r}))
except errors.InputError as error:
    print(error)
""")
    assert f"not enough memory to prepare {name}, in row 3" in said and "--mem" in said
    assert ("needs about" in said) == foreseen and "damaged" not in said


def test_a_template_too_large_for_the_memory_is_named(monkeypatch, tmp_path):
    rows = [row | {"region": "all"} for row in crop_rows(tmp_path)]
    save_nifti(tmp_path / "template.nii", voxels(9))
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "1")
    with pytest.raises(InputError, match=r"not enough memory to prepare .*template\.nii"):
        prepared(tmp_path, rows, template="template.nii", regions={"all": {"min": [-9, 5, 8], "max": [5, 18, 28]}})
