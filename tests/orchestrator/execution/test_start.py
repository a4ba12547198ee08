import os
import socket
import subprocess
import sys

import pytest

from data_prep.errors import InputError
from orchestrator.execution import start
from orchestrator.study.schema import Resources


@pytest.fixture
def closed_port():
    """Bound, so that nothing else takes it, and not listening."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


@pytest.mark.parametrize(
    ("address", "message"),
    [
        ("127.0.0.1:{}", r"Could not join the Ray cluster at 127.0.0.1:\d+: .*refused"),
        ("ray://127.0.0.1:{}", "give `auto` or the head's host:port"),
        ("127.0.0.1", "give `auto` or the head's host:port"),
    ],
)
def test_a_wrong_address_is_an_error_before_ray_can_wait_for_it(monkeypatch, closed_port, address, message):
    monkeypatch.setitem(sys.modules, "ray", None)  # importing it now fails
    with pytest.raises(InputError, match=message), start.ray_session(address.format(closed_port), None, Resources()):
        pass


def test_windows_is_sent_to_wsl(monkeypatch):
    monkeypatch.setattr(sys, "platform", "win32")
    with pytest.raises(InputError, match="Use WSL"), start.ray_session(None, None, Resources()):
        pass


@pytest.mark.parametrize(("gigabytes", "cpus_per_fit", "cpus"), [(64, 1, 16), (4, 1, 6), (4, 2, 12), (1, 1, 1)])
def test_no_more_workers_are_offered_than_memory_holds(monkeypatch, gigabytes, cpus_per_fit, cpus):
    monkeypatch.setattr(start, "usable_cores", lambda: 16)
    monkeypatch.setattr(start, "usable_memory", lambda: gigabytes * 2**30)
    assert start.offered_cpus(cpus_per_fit) == cpus


@pytest.mark.parametrize(
    ("environment", "hidden"),
    [({}, False), ({"SLURM_JOB_ID": "7"}, True), ({"SLURM_JOB_ID": "7", "CUDA_VISIBLE_DEVICES": "2"}, False)],
)
def test_only_a_job_without_a_grant_has_the_gpus_hidden(monkeypatch, environment, hidden):
    monkeypatch.setattr(os, "environ", environment)
    assert start.hidden_gpus() == ({"CUDA_VISIBLE_DEVICES": ""} if hidden else {})


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="needs an affinity mask")
def test_the_private_ray_keeps_to_its_cores():
    script = """\
import os
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
from orchestrator.study.schema import Resources
from orchestrator.execution.start import ray_session
with ray_session(None, None, Resources()):
    import ray
    print(ray.cluster_resources()["CPU"])
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=200)
    assert done.stdout.split() == ["1.0"], done.stderr
