"""A real SLURM of two nodes and two users, inside namespaces of its own that have no route out."""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.hosts.needs import need

ROOT = Path(__file__).parents[2]
USERS = {"alice": 61001, "bob": 61002}
GPUS = {"node1": 3, "node2": 2}
NAMESPACES = ["--net", "--mount", "--uts", "--pid", "--ipc"]
# The cluster ends with the tests, even if they are killed.
BOOT = ["setpriv", "--pdeathsig=KILL", "unshare", *NAMESPACES, "--kill-child", "--mount-proc", "bash", "-ec"]
# Each node has two networks, as a real one has an Ethernet and a fast one.
FIRST_NETWORK, SECOND_NETWORK = "10.71.0.", "10.72.0."
CONFIGURATION = """\
ClusterName=test
SlurmctldHost=node1
SlurmUser=root
AuthType=auth/munge
StateSaveLocation=/run/slurm-state
SlurmdSpoolDir=/run/slurm-%n
SlurmctldPidFile=/run/slurmctld.pid
SlurmdPidFile=/run/slurmd-%n.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SchedulerParameters=sched_interval=2,batch_sched_delay=0
SlurmdParameters=config_overrides
MessageTimeout=60
MinJobAge=3600
ReturnToService=2
GresTypes=gpu
PartitionName=shared Nodes=ALL Default=YES State=UP
"""


class SlurmCluster:
    """The GPUs are device files that SLURM hands out, with no card behind them."""

    def __enter__(self):
        programs = ["slurmctld", "slurmd", "sbatch", "munged", "ip", "unshare", "nsenter", "setpriv"]
        need(programs, ["unshare", *NAMESPACES, "--fork", "setpriv", "--reuid=61001", "true"])
        self.folder = Path(tempfile.mkdtemp(prefix="nestfold-slurm", dir="/var/tmp"))
        self.folder.chmod(0o755)
        self._write_files()
        self.env = {
            "PATH": f"{Path(sys.executable).parent}:/usr/sbin:/usr/bin:/sbin:/bin",
            "SLURM_CONF": str(self.folder / "slurm.conf"),
            "PYTHONPATH": str(ROOT),
            "RAY_worker_niceness": "0",
        }
        with (self.folder / "daemons.log").open("w") as log:
            self._first = subprocess.Popen(
                [*BOOT, self._boot_script()],
                env=self.env,
                stdout=log,
                stderr=log,
            )
        try:
            self.wait_until(lambda: (self.folder / "booted").exists(), seconds=60)
            self.wait_until(lambda: self.run("sinfo -hN -o %t").split() == ["idle", "idle"], seconds=60)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *error):
        self._first.kill()  # and with the namespace's first process, every other
        self._first.wait()
        shutil.rmtree(self.folder, ignore_errors=True)

    def home(self, user):
        return self.folder / user

    def run(self, script, user=None, expect=0, node="node1"):
        """Run a shell line on a node, as root or in a user's home."""
        inside = Path(f"/proc/{self._first.pid}/task/{self._first.pid}/children").read_text().split()[0]
        command = ["nsenter", f"--target={inside}", *NAMESPACES]
        if node != "node1":
            command += ["nsenter", f"--net=/run/netns/{node}"]
        if user:
            command += ["setpriv", f"--reuid={user}", f"--regid={user}", "--clear-groups"]
        home = self.home(user) if user else self.folder
        command += ["bash", "-ec", f"cd {home}; {script}"]
        done = subprocess.run(command, env={**self.env, "HOME": str(home)}, capture_output=True, text=True, timeout=300)
        assert done.returncode == expect, done.stdout + done.stderr + self.logs()
        return done.stdout + done.stderr

    def jobs(self):
        """Every job's state, by the name that `squeue` gives it."""
        return dict(line.split() for line in self.run("squeue -h --array --states=all -o '%i %T'").splitlines())

    def packets_without_a_route(self):
        """How often, on either node, a program has tried to reach an address beyond the cluster."""
        tables = [self.run("grep ^Ip: /proc/net/snmp", node=node).splitlines() for node in GPUS]
        return sum(int(values.split()[names.split().index("OutNoRoutes")]) for names, values in tables)

    def wait_until(self, condition, seconds=600):
        deadline = time.monotonic() + seconds
        while not (result := condition()):
            assert self._first.poll() is None and time.monotonic() < deadline, self.logs()
            time.sleep(1)
        return result

    def logs(self):
        files = [self.folder / "daemons.log", *sorted(self.folder.glob("*/slurm-*.out"))]
        return "".join(f"\n--- {file}\n{file.read_text()[-3000:]}" for file in files)

    def _write_files(self):
        nodes = "".join(f"NodeName={node} CPUs=8 RealMemory=200000 Gres=gpu:{count}\n" for node, count in GPUS.items())
        files = {
            "slurm.conf": CONFIGURATION + nodes,
            "gres.conf": "".join(f"NodeName={n} Name=gpu File=/run/gpu[0-{count - 1}]\n" for n, count in GPUS.items()),
            "hosts": f"127.0.0.1 localhost\n{FIRST_NETWORK}1 node1\n{FIRST_NETWORK}2 node2\n",
            "resolv.conf": "nameserver 127.0.0.1\n",
            "passwd": "root:x:0:0::/root:/bin/bash\n"
            + "".join(f"{user}:x:{uid}:{uid}::{self.home(user)}:/bin/bash\n" for user, uid in USERS.items()),
            "group": "root:x:0:\n" + "".join(f"{user}:x:{uid}:\n" for user, uid in USERS.items()),
        }
        for name, text in files.items():
            (self.folder / name).write_text(text)
        for user, uid in USERS.items():
            self.home(user).mkdir(mode=0o755)
            os.chown(self.home(user), uid, uid)

    def _boot_script(self):
        # Python and the checkout may lie in root's home or in /tmp. Here, both are empty but for those folders.
        needed = [shlex.quote(str(Path(path).resolve())) for path in (sys.base_prefix, ROOT, sys.prefix)]
        set_aside = [f"mkdir /run/kept{at}; mount --bind {path} /run/kept{at}" for at, path in enumerate(needed)]
        put_back = "; ".join(f"mkdir -p {path}; mount --bind /run/kept{at} {path}" for at, path in enumerate(needed))
        own_folders = f"mount -t tmpfs -o mode=755 none /root; mount -t tmpfs none /tmp; {put_back}"
        networks = [
            f"ip link add eth{at} type veth peer name eth{at} netns node2; ip address add {network}1/24 dev eth{at}; "
            f"ip -n node2 address add {network}2/24 dev eth{at}; "
            f"ip link set eth{at} up; ip -n node2 link set eth{at} up"
            for at, network in enumerate((FIRST_NETWORK, SECOND_NETWORK))
        ]
        second_node = shlex.quote(f"hostname node2; {own_folders}; exec slurmd -D -N node2")
        return "\n".join(
            [
                "cd /; umask 022; hostname node1; mount -t tmpfs -o mode=755 none /run; mount -t tmpfs none /dev/shm",
                *set_aside,
                own_folders,
                f"for name in hosts resolv.conf passwd group; do mount --bind {self.folder}/$name /etc/$name; done",
                "ip netns add node2; ip link set lo up; ip -n node2 link set lo up",
                *networks,
                "for at in 0 1 2; do mknod /run/gpu$at c 1 3; done",
                "mkdir /run/munge /run/slurm-state; mungekey --create --keyfile=/run/munge/key",
                "munged --key-file=/run/munge/key --log-file=/run/munge/log --seed-file=/run/munge/seed",
                "slurmctld -D &",
                "slurmd -D -N node1 &",
                f"nsenter --net=/run/netns/node2 unshare --mount --uts bash -ec {second_node} &",
                f"touch {self.folder}/booted; wait",
            ]
        )
