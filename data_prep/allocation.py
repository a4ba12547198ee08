"""The cores and the memory that this process may use, which on a shared machine are less than the machine has."""

import os
from collections.abc import Iterator
from pathlib import Path

import psutil

PROCESS = Path("/proc/self")
MEBIBYTE = 2**20  # SLURM's unit


def usable_cores() -> int:
    """The least of the affinity mask, the cgroups' quotas and the SLURM allocation. A part of a core is dropped."""
    affinity = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    slurm = filter(None, map(_slurm, ("CPUS_ON_NODE", "CPUS_PER_TASK")))
    return max(1, min([affinity, *slurm, *_cpu_quotas()]))


def usable_memory() -> int:
    """The bytes that this process and its children may hold between them."""
    return min([psutil.virtual_memory().total, *_slurm_memory(), *(limit for limit, _ in _memory_limits())])


def spare_memory() -> int:
    """The bytes that this process can still take before it is refused them or killed."""
    process = psutil.Process()
    held = process.memory_info()
    spare = [usable_memory() - held.rss, *(limit - taken for limit, taken in _memory_limits())]
    # `ulimit -v` binds each process by itself, so it is no part of `usable_memory`.
    if hasattr(process, "rlimit") and (limit := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
        spare.append(limit - held.vms)
    return max(0, min(spare))


def _slurm(name: str) -> int:
    """Zero where SLURM sets no limit, as with `--mem=0`."""
    value = os.environ.get(f"SLURM_{name}", "")
    return int(value) if value.isdecimal() else 0


def _slurm_memory() -> list[int]:
    grants = (
        _slurm("MEM_PER_NODE"),
        _slurm("MEM_PER_CPU") * (_slurm("CPUS_ON_NODE") or usable_cores()),
        _slurm("MEM_PER_GPU") * _slurm("GPUS_ON_NODE"),
    )
    return [grant * MEBIBYTE for grant in grants if grant]


def _cpu_quotas() -> Iterator[int]:
    for group in _cgroups("cpu"):
        match _text(group, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us").split():
            case [quota, period] if quota.isdecimal():  # else "max" or "-1"
                yield int(quota) // int(period)


def _memory_limits() -> Iterator[tuple[int, int]]:
    """Each limit, with the part of it that is taken. Cached files are not counted, as they give way."""
    for group in _cgroups("memory"):
        # Past `memory.high` a process is not killed, but all but stopped.
        limits = _text(group, "memory.max", "memory.high", "memory.limit_in_bytes").split()
        if set_limits := [int(limit) for limit in limits if limit.isdecimal()]:
            use = dict(map(str.split, _text(group, "memory.stat").splitlines()))
            names = ("anon", "shmem") if "anon" in use else ("total_rss", "total_shmem")
            yield min(set_limits), sum(int(use.get(name, 0)) for name in names)


def _cgroups(controller: str) -> Iterator[Path]:
    """The folders of this process's cgroups, version 1 or 2, and of their ancestors, whose limits bind it too."""
    memberships = [line.split(":", 2) for line in _text(PROCESS, "cgroup").splitlines()]
    own = {name: Path(path) for _, names, path in memberships for name in names.split(",")}
    for mount in _text(PROCESS, "mountinfo").splitlines():
        _, _, _, root, point, *_, kind, _, options = mount.split(" ")
        if kind == "cgroup2" or (kind == "cgroup" and controller in options.split(",")):
            group = own.get("" if kind == "cgroup2" else controller)
            # A container mounts only its own part of the tree.
            if group and group.is_relative_to(root):
                below = group.relative_to(root)
                yield from (point / part for part in (below, *below.parents))


def _text(folder: Path, *names: str) -> str:
    """The lines of those files that can be read. Only Linux has any."""
    readable = (folder / name for name in names if os.access(folder / name, os.R_OK))
    return "".join(os.fsdecode(file.read_bytes()) for file in readable)
