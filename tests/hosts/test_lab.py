"""docs/lab.md and lab.yaml, with the real `ray up`, on a head and two workers reached over SSH."""

import contextlib
import re
import shlex
import shutil
import sysconfig
import time
import venv
from pathlib import Path

import pytest
import yaml

from tests.cohorts import linear_study, table
from tests.hosts.needs import need
from tests.hosts.ssh_hosts import AS_ACCOUNT, HOME, PROGRAMS, SEALED, Host, Network

ROOT = Path(__file__).parents[2]
LAB = "examples/clusters/lab.yaml"
OFFLINE_INSTALL = (
    "~/nestfold-env/bin/python -m pip install --no-index --no-deps --no-build-isolation --ignore-installed"
    " --disable-pip-version-check ~/nestfold-src"
)
# The nap keeps one host from finishing every fit while the others import torch.
RECIPE = """\
import time
from pathlib import Path
from torch import nn

def linear(classes):
    (Path.home() / "fitted").touch()
    time.sleep(3)
    return nn.Sequential(nn.AdaptiveAvgPool3d(4), nn.Flatten(), nn.Linear(64, classes))
"""
# Even when given its address, Ray looks up the route to a public one, for its log lines. This has it ask about its own.
OWN_ADDRESS = """\
import wrapt

@wrapt.when_imported("ray._private.services")
def ask_about_own_address(services):
    ask = services.node_ip_address_from_perspective
    services.node_ip_address_from_perspective = lambda address=None: ask(address or "{address}:22")
"""


def documented_commands():
    blocks = re.findall(r"^```sh\n(.*?)^```", (ROOT / "docs/lab.md").read_text(), re.DOTALL | re.MULTILINE)
    return [line for block in blocks for line in block.splitlines()]


def provide_libraries(host):
    """What the set-up commands would download: an environment with this one's libraries, but not its nestfold."""
    environment = host.home / "nestfold-env"
    venv.create(environment, symlinks=True)
    [site] = environment.glob("lib/*/site-packages")
    (site / "libraries.pth").write_text(f"{sysconfig.get_path('purelib')}\nimport own_address\n")
    (site / "own_address.py").write_text(OWN_ADDRESS.format(address=host.address))
    ray = f"#!{HOME}/nestfold-env/bin/python\nfrom ray.scripts.scripts import main\nmain()\n"
    for file, text in {environment / "bin/ray": ray, host.home / "nestfold-uv/bin/uv": ""}.items():
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
        file.chmod(0o755)
    small = """RAY_OVERRIDE_RESOURCES='{"CPU": 1}' CUDA_VISIBLE_DEVICES= RAY_worker_niceness=0"""
    (host.home / ".bashrc").write_text(f"export {small}\n")


def copy_checkout(checkout, config):
    (checkout / LAB).parent.mkdir(parents=True)
    for name in config["file_mounts"].values():
        (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, checkout / name)
    set_up = [OFFLINE_INSTALL if "uv pip install" in line else line for line in config["setup_commands"]]
    (checkout / LAB).write_text(yaml.safe_dump({**config, "setup_commands": set_up}))


@pytest.fixture
def lab(tmp_path):
    need(PROGRAMS, [*SEALED, "ip", "link", "add", "lab", "type", "bridge"])
    config = yaml.safe_load((ROOT / LAB).read_text())
    with contextlib.ExitStack() as stack:
        network = stack.enter_context(contextlib.closing(Network()))
        addresses = ["192.0.2.2", config["provider"]["head_ip"], *config["provider"]["worker_ips"]]
        laptop, *nodes = (
            stack.enter_context(contextlib.closing(Host(network, tmp_path / name, address)))
            for name, address in zip(["laptop", "head", "worker1", "worker2"], addresses, strict=True)
        )
        laptop.check("ssh-keygen -q -t ed25519 -N '' -f ~/.ssh/nestfold")
        for node in nodes:
            provide_libraries(node)
            node.serve_ssh((laptop.home / ".ssh/nestfold.pub").read_text())
        copy_checkout(laptop.home / "checkout", config)
        yield laptop, nodes


def wait_until(condition, explain, seconds=400):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, explain()
        time.sleep(5)


def test_the_documented_commands_run_a_study_on_every_machine_and_fetch_it(lab):
    laptop, nodes = lab
    head, checkout = nodes[0], laptop.home / "checkout"
    linear_study(checkout / "my_study", RECIPE)

    def logs():
        screen = "tmux -S /tmp/tmux-1000/default capture-pane -p -S -100"
        return head.run(f"tail -n 60 /tmp/ray/session_latest/logs/monitor.*; {screen}").stdout

    def wait_for_workers(status):
        wait_until(lambda: all("raylet" in node.programs() for node in nodes), logs)
        wait_until(lambda: re.search(r"Active:\s+3 local.cluster.node", laptop.run(status).stdout), logs)

    commands = [shlex.join([*AS_ACCOUNT, "bash", "-c", f"cd ~/checkout; {line}"]) for line in documented_commands()]
    for command in commands:
        if "ray status" in command:
            wait_for_workers(command)
        elif "nestfold status" in command:
            wait_until(lambda: (head.home / "run/report.html").exists(), logs)
            wait_until(lambda status=command: laptop.run(status).returncode == 0, logs)
        else:
            laptop.check(command)

    fetched = checkout / "runs/first"
    assert (fetched / "report.html").read_bytes() == (head.home / "run/report.html").read_bytes()
    assert set(table(fetched, "fits").status) == {"done"}
    assert len(table(fetched, "predictions")) == len(table(checkout / "my_study", "manifest"))
    assert [(node.home / "fitted").exists() for node in nodes] == [True, True, True]
    assert [(node.home / "study").exists() for node in nodes] == [True, False, False]

    def still_running():
        lines = [line for node in nodes for line in node.check("ps -e -ww -o comm=,args=").splitlines()]
        return [line for line in lines if re.match("ray|gcs|python", line)]

    wait_until(lambda: not still_running(), still_running, seconds=200)

    # For the next study: the head still holds its list of workers, in which they are running.
    up, status = commands[:2]
    laptop.check(up)
    wait_for_workers(status)
    assert [host.tries_to_get_out() for host in (laptop, *nodes)] == [0, 0, 0, 0]
