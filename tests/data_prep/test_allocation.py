import os
import sys
import uuid
from pathlib import Path

import psutil
import pytest

from data_prep.allocation import spare_memory, usable_cores, usable_memory
from tests.data_prep.making import python

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="these limits are Linux's")

MIB = 2**20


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
