"""The cores and the memory that a process may use, and that preparation keeps to them."""

import os
import subprocess
import sys
import threading
import time
import tracemalloc
import uuid
from pathlib import Path

import nibabel
import numpy as np
import psutil
import pytest
import SimpleITK as sitk
from threadpoolctl import threadpool_info

from data_prep import allocation, memory_budget
from data_prep.allocation import spare_memory, usable_cores, usable_memory
from data_prep.cohort import scans
from data_prep.errors import InputError
from data_prep.manifest.samples import read_manifest
from data_prep.sampling import crops
from tests.data_prep.making import AFFINE, crop_rows, picture, prepared, save_dicom, save_nifti, settings_for, voxels

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="these limits are Linux's")
MIB = 2**20
REPOSITORY = Path(__file__).parents[2]


@pytest.fixture
def large_machine(monkeypatch, tmp_path):
    """64 cores, with no cgroup and no SLURM job."""
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: set(range(64)))
    monkeypatch.setattr(allocation, "PROCESS", tmp_path / "proc")
    for name in [name for name in os.environ if name.startswith("SLURM_")]:
        monkeypatch.delenv(name)


def python(code, *prefix):
    done = subprocess.run([*prefix, sys.executable, "-c", code], capture_output=True, text=True, cwd=REPOSITORY)
    assert done.returncode == 0, done.stderr
    return done.stdout


def cores_under(*prefix):
    return int(python("from data_prep.allocation import usable_cores; print(usable_cores())", *prefix))


def test_taskset_is_honoured():
    assert cores_under("taskset", "-c", str(min(os.sched_getaffinity(0)))) == 1


def test_the_quota_of_a_real_parent_cgroup_is_honoured():
    parent = Path("/sys/fs/cgroup/cpu") / f"nestfold-test-{uuid.uuid4().hex}"
    at_the_root = ":cpu:/\n" in Path("/proc/self/cgroup").read_text()
    if not (at_the_root and os.access(parent.parent, os.W_OK) and usable_cores() > 1):
        pytest.skip("needs two cores, and the right to make a version 1 cgroup")
    (job := parent / "job").mkdir(parents=True)
    try:
        (parent / "cpu.cfs_quota_us").write_text((parent / "cpu.cfs_period_us").read_text())
        assert cores_under("sh", "-c", f'echo $$ > {job}/cgroup.procs && exec "$@"', "sh") == 1
    finally:
        job.rmdir()
        parent.rmdir()


VERSION_2 = {
    "proc/cgroup": "0::/slurm/job_7/step_0\n",
    "proc/mountinfo": "30 24 0:26 / {}/cg rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate\n",
    "cg/slurm/job_7/step_0/cpu.max": "max 100000\n",
    "cg/slurm/job_7/step_0/memory.max": "max\n",
    "cg/slurm/job_7/cpu.max": "350000 100000\n",
    "cg/slurm/job_7/memory.max": f"{4000 * MIB}\n",
    "cg/slurm/job_7/memory.high": "max\n",
    "cg/slurm/job_7/memory.stat": f"anon {3800 * MIB}\nfile {150 * MIB}\nshmem {100 * MIB}\n",
    "cg/slurm/job_8/memory.max": "4096\n",
}
VERSION_1_IN_A_CONTAINER = {
    "proc/cgroup": "4:memory:/docker/a/job\n3:cpuset:/\n2:cpu,cpuacct:/docker/a\n0::/\n",
    "proc/mountinfo": "36 30 0:32 /docker/a {0}/memory ro - cgroup cgroup rw,memory\n"
    "37 30 0:33 /docker/a {0}/cpu,cpuacct ro master:9 - cgroup cgroup rw,cpu,cpuacct\n",
    "cpu,cpuacct/cpu.cfs_quota_us": "150000\n",
    "cpu,cpuacct/cpu.cfs_period_us": "50000\n",
    "memory/job/memory.limit_in_bytes": "9223372036854771712\n",
    "memory/memory.limit_in_bytes": f"{4000 * MIB}\n",
    "memory/memory.stat": f"rss 0\ntotal_cache {150 * MIB}\ntotal_rss {3800 * MIB}\ntotal_shmem {100 * MIB}\n",
}


@pytest.mark.parametrize("files", [VERSION_2, VERSION_1_IN_A_CONTAINER])
def test_cgroup_trees(large_machine, tmp_path, files):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text.format(tmp_path))
    assert (usable_cores(), usable_memory(), spare_memory()) == (3, 4000 * MIB, 100 * MIB)


@pytest.mark.parametrize(
    ("job", "cores", "mebibytes"),
    [
        ({}, 64, None),
        ({"CPUS_ON_NODE": 4, "MEM_PER_NODE": 900}, 4, 900),
        ({"CPUS_ON_NODE": 8, "CPUS_PER_TASK": 2, "MEM_PER_CPU": 100}, 2, 800),
        ({"CPUS_PER_TASK": 3, "MEM_PER_CPU": 100}, 3, 300),
        ({"GPUS_ON_NODE": 2, "MEM_PER_GPU": 300}, 64, 600),
        ({"CPUS_ON_NODE": 128, "CPUS_PER_TASK": "", "MEM_PER_NODE": 0}, 64, None),
    ],
)
def test_a_slurm_allocation_that_nothing_enforces(large_machine, monkeypatch, job, cores, mebibytes):
    for name, value in job.items():
        monkeypatch.setenv(f"SLURM_{name}", str(value))
    assert (usable_cores(), usable_memory()) == (cores, mebibytes * MIB if mebibytes else psutil.virtual_memory().total)


@pytest.mark.parametrize(
    ("workers", "cores", "spare", "expected"), [(None, 3, 500, 3), (2, 3, 500, 2), (6, 1, 500, 1), (6, 6, 10, 2)]
)
def test_scans_at_once(large_machine, monkeypatch, tmp_path, workers, cores, spare, expected):
    rows = crop_rows(tmp_path, 6)
    for number, row in enumerate(rows):
        save_nifti(tmp_path / row["path"], voxels(number, (64, 64, 64)))  # 3.5 MB each, at the peak
    monkeypatch.setenv("SLURM_CPUS_ON_NODE", str(cores))
    monkeypatch.setattr(memory_budget, "spare_memory", lambda: spare * MIB)
    together, inside, counts, whole_crop = threading.Barrier(expected, timeout=60), [], [], crops.whole_crop

    def watched(volume, size):
        inside.append(None)
        together.wait()
        time.sleep(0.05)  # time for a scan too many to join them
        counts.append(len(inside))
        assert {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"} == {1}
        inside.pop()
        return whole_crop(volume, size)

    monkeypatch.setattr(crops, "whole_crop", watched)
    prepared(tmp_path, rows, workers=workers)
    assert max(counts) == expected


@pytest.mark.parametrize("form", ["int16", "uint8", "float64", "holes", "scaled", "dicom", "large sample"])
def test_a_volume_takes_no_more_than_it_reserves_and_most_of_that(tmp_path, form):
    rows, size = crop_rows(tmp_path, 2), 64 if form == "large sample" else 8
    array = voxels(shape=(200, 200, 60))
    if form == "dicom":
        save_dicom(tmp_path / "series", array)
        rows[0]["path"] = "series"
    elif form != "large sample":
        stored = np.where(array % 2, np.nan, array.astype(np.float32)) if form == "holes" else array
        stored = stored.astype(form) if form in ("uint8", "float64") else stored
        image = nibabel.Nifti1Image(stored, AFFINE)
        if form == "scaled":
            image.header.set_slope_inter(0.5, 3)
        nibabel.save(image, tmp_path / rows[0]["path"])
    reserved, (source, small) = [], sorted(read_manifest(settings_for(tmp_path, rows)).sources, key=lambda s: s.rows)
    scans.prepare_crop(small, memory_budget.reserve_nothing, 8)  # for its imports
    tracemalloc.start()
    try:
        scans.prepare_crop(source, reserved.append, size)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert 0.75 < peak / (sum(reserved) + scans.working_space("volume", size)) <= 1


@pytest.mark.parametrize(
    ("name", "foreseen"), [("large.mha", True), ("large.mha", False), ("large.nii", False), ("large.png", False)]
)
def test_running_out_of_memory_names_the_scan_and_the_mend(tmp_path, name, foreseen):
    if name.endswith("png"):
        picture().resize((4000, 4000), 0).save(tmp_path / name, compress_level=1)
        picture().save(tmp_path / (small := "small.png"))
    else:
        array = np.zeros((200, 256, 256), np.float32)
        array[:100] = 1
        sitk.WriteImage(sitk.GetImageFromArray(array), tmp_path / name)
        sitk.WriteImage(sitk.GetImageFromArray(voxels()), tmp_path / (small := "small.mha"))
    settings_for(
        tmp_path, [{"path": small, "patient": "p", "label": "a"}, {"path": name, "patient": "q", "label": "b"}]
    )
    said = python(f"""
import pathlib, resource, psutil, SimpleITK
from data_prep.sampling import crops
from data_prep import errors
from data_prep.readers import images
from data_prep import memory_budget
from tests.data_prep.making import prepared

def limited():
    resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 40_000_000, resource.RLIM_INFINITY))
    return spare_memory() if {foreseen} else 10**12

spare_memory, memory_budget.spare_memory = memory_budget.spare_memory, limited
crops.np.eye(300) @ crops.np.eye(300)  # OpenBLAS takes its buffer on first use, and exits if it cannot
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
