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

from orchestrator.tuning.start import PRIVATE, QUIET_TUNE
from tests.cohorts import ENV

RAY = str(Path(sys.executable).with_name("ray"))
ADDRESS = "127.0.0.1:6379"
ISOLATED = ["unshare", "--user", "--map-root-user", "--net", "sh", "-c"]


def kill_tree(pid):
    with contextlib.suppress(psutil.NoSuchProcess):
        root = psutil.Process(pid)
        for process in [root, *root.children(recursive=True)]:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()


def isolated_network():
    """A process that holds the namespace open, and the command prefix that enters it."""
    if not shutil.which("unshare") or subprocess.run([*ISOLATED, "ip link set lo up"]).returncode:
        pytest.skip("needs Linux user namespaces and iproute2")
    holder = subprocess.Popen([*ISOLATED, "ip link set lo up && echo && exec sleep 3600"], stdout=subprocess.PIPE)
    holder.stdout.readline()
    return holder, ["nsenter", "--target", str(holder.pid), "--user", "--net", "--preserve-credentials"]


class LoopbackCluster:
    """The head has no CPUs, so every fit runs on a node that cannot see the hidden folder."""

    def __init__(self, hidden):
        self._hidden, self._scratch = hidden, Path(tempfile.mkdtemp(prefix="nfc", dir="/tmp"))
        holder, self.prefix = isolated_network()
        self._processes = [holder]
        (self._scratch / "ray_bootstrap_config.yaml").write_text("{}")
        self.env = {**ENV, **QUIET_TUNE, **PRIVATE, "HOME": str(self._scratch)}
        self.env |= {"RAY_health_check_period_ms": "500", "RAY_health_check_initial_delay_ms": "500"}

    def __enter__(self):
        try:
            self._start(["--head", "--num-cpus=0", "--include-dashboard=false", f"--temp-dir={self._scratch}"], "", {})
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
        return self._start([f"--address={ADDRESS}", f"--num-cpus={cpus}", f"--num-gpus={gpus}"], hide, env)

    def _start(self, options, before, env):
        log = self._scratch / f"node{len(self._processes)}.log"
        ports = ["--min-worker-port=0", "--max-worker-port=0", "--dashboard-agent-listen-port=0"]
        start = shlex.join([RAY, "start", "--block", "--object-store-memory=100000000", *ports, *options])
        with log.open("w") as output:
            node = subprocess.Popen(
                [*self.prefix, "unshare", "--mount", "sh", "-c", f"{before}exec {start}"],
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
