"""One job's Ray node: `ray start --block` on free ports, within the job's allocation, with no outside look-up."""

import contextlib
import ipaddress
import os
import shutil
import socket
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from data_prep.allocation import usable_memory
from orchestrator.execution.start import PRIVATE, QUIET_TUNE, few_threads, hidden_gpus, offered_cpus, scratch_folder

OBJECT_STORE_SHARE = 0.3  # of the job's memory, at most; only what the prepared samples fill is really taken
SMALLEST_OBJECT_STORE = 80 * 2**20  # Ray's own floor
STOP_SECONDS = 8  # twice this stays within the 30 s that SLURM allows after a time limit
LOG_LINES = 15


@dataclass(frozen=True)
class Node:
    process: subprocess.Popen[bytes]
    scratch: Path

    @property
    def alive(self) -> bool:
        return self.process.poll() is None

    @property
    def head_address(self) -> str:
        """Empty until the node is up."""
        file = self.scratch / "ray_current_cluster"
        return file.read_text() if file.exists() else ""

    @property
    def last_words(self) -> str:
        return "\n".join((self.scratch / "start.log").read_text(errors="replace").splitlines()[-LOG_LINES:])


def cluster_environment(token: str) -> dict[str, str]:
    """The token travels in the environment, since every user of a node can read its command lines."""
    return {**os.environ, **QUIET_TUNE, **PRIVATE, **hidden_gpus(), "RAY_AUTH_TOKEN": token}


@contextlib.contextmanager
def ray_node(own_ip: str, token: str, cpus_per_fit: int, head_address: str | None = None) -> Iterator[Node]:
    """Start a node that joins `head_address`, or else a head, and leave nothing of it behind."""
    role = [f"--address={head_address}"] if head_address else ["--head", "--port=0", "--no-monitor"]
    ports = ["--min-worker-port=0", "--max-worker-port=0", "--dashboard-agent-listen-port=0"]
    environment = cluster_environment(token) | few_threads(cpus_per_fit)
    environment["RAY_START_HOOK"] = f"{__name__}.keep_private"
    # Ray's monitor watches the whole machine, and would end our fits for the memory of other users' jobs.
    environment["RAY_memory_monitor_refresh_ms"] = "0"
    with scratch_folder() as scratch, (scratch / "start.log").open("w") as log:
        command = [sys.executable, "-m", "ray.scripts.scripts", "start", "--block", *role, *ports]
        command += [f"--node-ip-address={own_ip}", f"--temp-dir={scratch}", "--include-log-monitor=false"]
        command += _allocation(cpus_per_fit)
        try:
            with child_process(command, env=environment, cwd=scratch, stdout=log, stderr=log) as process:
                yield Node(process, scratch)
        finally:
            _kill_orphans(scratch)


def keep_private(parameters: Any, head: bool) -> None:
    """Ray calls this inside `ray start`, which has no options for these."""
    from ray._private import node, ray_constants, services

    # The environment stops Ray's processes probing a public address for their own. It would also forbid joining.
    ray_constants.ENABLE_RAY_CLUSTER = True
    services.get_node_ip_address = lambda address=None: parameters.node_ip_address
    # Even with the dashboard off, its server asks clouds' metadata services who hosts it, and reports to Ray's makers.
    node.Node.start_api_server = lambda *arguments, **options: None  # type: ignore[method-assign]
    parameters.ray_client_server_port = None


@contextlib.contextmanager
def child_process(command: list[str], **options: Any) -> Iterator[subprocess.Popen[bytes]]:
    """A process that ends with the block, and its descendants too. `ray stop` would end other jobs' Ray as well."""
    process = subprocess.Popen(command, stdin=subprocess.DEVNULL, **options)
    try:
        yield process
    finally:
        if process.poll() is None:
            family = [parent := psutil.Process(process.pid), *parent.children(recursive=True)]
            process.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(STOP_SECONDS)
            for member in family:
                with contextlib.suppress(psutil.NoSuchProcess):
                    member.kill()
            process.wait()


def own_addresses() -> list[ipaddress.IPv4Interface]:
    """This machine's addresses that others might reach, in the system's order."""
    up = {name for name, state in psutil.net_if_stats().items() if state.isup}
    found = [
        ipaddress.IPv4Interface(f"{entry.address}/{entry.netmask or 32}")
        for name, entries in psutil.net_if_addrs().items()
        for entry in entries
        if name in up and entry.family == socket.AF_INET
    ]
    return [address for address in found if not (address.is_loopback or address.is_link_local)]


def address_towards(head_address: str) -> str:
    """Our address on the route to the head. Connecting a datagram socket sends nothing."""
    host, _, port = head_address.rpartition(":")
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        probe.connect((host, int(port)))
        return str(probe.getsockname()[0])


def _kill_orphans(scratch: Path) -> None:
    """If `ray start` ended before its processes, they would hold the job's GPU for another minute."""
    for process in psutil.process_iter(["cwd"]):
        if (folder := process.info["cwd"]) and Path(folder).is_relative_to(scratch.resolve()):
            with contextlib.suppress(psutil.Error):
                process.kill()


def _allocation(cpus_per_fit: int) -> list[str]:
    """Ray counts the GPUs itself, within CUDA_VISIBLE_DEVICES."""
    memory = usable_memory()
    shared = shutil.disk_usage("/dev/shm").free if sys.platform == "linux" else 2**31
    store = max(SMALLEST_OBJECT_STORE, int(min(OBJECT_STORE_SHARE * memory, 0.9 * shared)))
    return [f"--num-cpus={offered_cpus(cpus_per_fit)}", f"--memory={memory - store}", f"--object-store-memory={store}"]
