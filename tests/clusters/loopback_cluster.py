"""A real multi-node Ray cluster inside a network namespace that has nothing but loopback."""

import contextlib
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
import pytest

from orchestrator.execution.start import PRIVATE, QUIET_TUNE
from tests.cohorts import ENV

RAY = str(Path(sys.executable).with_name("ray"))
ADDRESS = "127.0.0.1:6379"
# `ray start --address` refuses to keep to loopback, so this starts a node as ray.cluster_utils does.
NODE = """\
import sys, time
from ray._private.node import Node
from ray._private.parameter import RayParams
sizes = {"num_cpus": int(sys.argv[2]), "num_gpus": int(sys.argv[3]), "object_store_memory": 10**8}
ports = {"min_worker_port": 0, "max_worker_port": 0, "dashboard_agent_listen_port": 0}
node = Node(RayParams(gcs_address=sys.argv[1], **sizes, **ports), head=False)
print("Ray runtime started")
time.sleep(3600)
"""
ISOLATED = ["unshare", "--user", "--map-root-user", "--net", "sh", "-c"]


def kill_tree(pid):
    with contextlib.suppress(psutil.NoSuchProcess):
        root = psutil.Process(pid)
        for process in [root, *root.children(recursive=True)]:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()


def can_isolate():
    return bool(shutil.which("unshare")) and subprocess.run([*ISOLATED, "ip link set lo up"]).returncode == 0


def isolated_network():
    """A process that holds the namespace open, and the command prefix that enters it."""
    if not can_isolate():
        pytest.skip("needs Linux user namespaces and iproute2")
    holder = subprocess.Popen([*ISOLATED, "ip link set lo up && echo && exec sleep 3600"], stdout=subprocess.PIPE)
    holder.stdout.readline()
    return holder, ["nsenter", "--target", str(holder.pid), "--user", "--net", "--preserve-credentials"]


class LoopbackCluster:
    """The head has no CPUs, so every fit runs on a node that cannot see the hidden folder."""

    def __init__(self, hidden):
        self.head_options = []
        self._hidden, self._scratch = hidden, Path(tempfile.mkdtemp(prefix="nfc", dir="/tmp"))
        holder, self.prefix = isolated_network()
        self._processes = [holder]
        (self._scratch / "ray_bootstrap_config.yaml").write_text("{}")
        self.env = {**ENV, **QUIET_TUNE, **PRIVATE, "HOME": str(self._scratch)}
        self.env |= {"RAY_health_check_period_ms": "500", "RAY_health_check_initial_delay_ms": "500"}

    def __enter__(self):
        options = ["--num-cpus=0", "--include-dashboard=false", "--object-store-memory=100000000"]
        options += ["--min-worker-port=0", "--max-worker-port=0", "--dashboard-agent-listen-port=0"]
        options += self.head_options
        try:
            self.head = self._start(
                [RAY, "start", "--head", "--block", f"--temp-dir={self._scratch}", *options], "", {}
            )
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *error):
        for process in reversed(self._processes):
            kill_tree(process.pid)
            process.wait()
        shutil.rmtree(self._scratch, ignore_errors=True)

    def add_node(self, cpus=1, gpus=0, **env):
        hide = f"mount -t tmpfs none {shlex.quote(str(self._hidden))} && "
        return self._start([sys.executable, "-c", NODE, ADDRESS, str(cpus), str(gpus)], hide, env)

    def _start(self, command, before, env):
        log = self._scratch / f"node{len(self._processes)}.log"
        with log.open("w") as output:
            node = subprocess.Popen(
                [*self.prefix, "unshare", "--mount", "sh", "-c", f"{before}exec {shlex.join(command)}"],
                env={**self.env, "PYTHONUNBUFFERED": "1", **env},
                cwd=self._scratch,
                stdout=output,
                stderr=output,
            )
        self._processes.append(node)
        deadline = time.monotonic() + 120
        while "Ray runtime started" not in log.read_text():
            assert node.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.1)
        return node
