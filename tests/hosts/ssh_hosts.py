"""Linux hosts on one machine, on a network with no route out. Each has its own processes, address, /tmp and home."""

import shlex
import subprocess
import sys
from pathlib import Path

import psutil

ACCOUNT, HOME = "nestfold", "/tmp/home"
SSHD = "/usr/sbin/sshd"
PROGRAMS = ["unshare", "nsenter", "ip", "ssh", "ssh-keygen", "rsync", "tmux", "uptime", SSHD]
PATH = f"{Path(sys.executable).parent}:/usr/sbin:/usr/bin:/sbin:/bin"
OWN_PROCESSES = ["--net", "--pid", "--fork", "--mount-proc", "--kill-child"]
SEALED = ["unshare", "--user", "--map-root-user", *OWN_PROCESSES]
AS_ACCOUNT = ["unshare", "--user", "--map-user=1000", "--map-group=1000"]
ETC = {
    "passwd": f"root:x:0:0::{HOME}:/bin/bash\n{ACCOUNT}:x:1000:1000::{HOME}:/bin/bash\n",
    "group": f"root:x:0:\n{ACCOUNT}:x:1000:\n",
    "nsswitch.conf": "passwd: files\ngroup: files\nhosts: files\n",
    "profile": "",
    "ssh/ssh_config": "",
    "ssh/sshd_config": "HostKey /tmp/host_key\nPidFile none\nStrictModes no\nPasswordAuthentication no\n",
}


class Namespaces:
    """Held open by one process. When that ends, the kernel ends everything inside."""

    def __init__(self, unshare, set_up):
        # bash stays as process 1, to reap orphans, until our end of its input closes.
        command = [*unshare, "bash", "-ec", f"{set_up}\necho ready\nread -r _"]
        self._holder = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env={"PATH": PATH})
        assert self._holder.stdout.readline() == b"ready\n"
        self.init = psutil.Process(self._holder.pid).children(recursive=True)[-1]
        self.enter = ["nsenter", f"--target={self.init.pid}", "--preserve-credentials"]
        self.enter += ["--user", "--net", "--pid", "--mount", "--uts"]

    def run(self, script):
        command = [*self.enter, "bash", "-ec", script]
        output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, "errors": "replace"}
        environment = {"PATH": PATH, "HOME": HOME, "LANG": "C.UTF-8", "TERM": "xterm"}
        return subprocess.run(command, stdin=subprocess.DEVNULL, env=environment, timeout=600, **output)

    def check(self, script):
        done = self.run(script)
        assert done.returncode == 0, f"{script}\n{done.stdout}"
        return done.stdout

    def close(self):
        self._holder.communicate(timeout=60)


class Network(Namespaces):
    def __init__(self):
        super().__init__([*SEALED, "--uts"], "ip link add lab type bridge && ip link set lab up")


class Host(Namespaces):
    """`folder` is its /tmp."""

    def __init__(self, network, folder, address):
        self.address, self.home, name = address, folder / Path(HOME).name, folder.name
        (self.home / ".ssh").mkdir(parents=True)
        # Without this file, Ray asks clouds' metadata services who hosts it.
        (self.home / "ray_bootstrap_config.yaml").write_text("{}")
        mounts = []
        for file, text in {**ETC, "hosts": f"127.0.0.1 localhost\n{address} {name}\n"}.items():
            own = folder / f"etc-{Path(file).name}"
            own.write_text(text)
            mounts.append(["--bind", own, f"/etc/{file}"])
        for python in {Path(sys.prefix), Path(sys.base_prefix)}:
            if python.is_relative_to("/tmp"):
                mounts.append(["--rbind", "--mkdir", python, folder / python.relative_to("/tmp")])
        mounts += [
            ["--rbind", folder, "/tmp"],
            ["-t", "tmpfs", "none", "/dev/shm"],
            ["-t", "devpts", "-o", "newinstance,ptmxmode=666,mode=600", "none", "/dev/pts"],
        ]
        network.check(f"ip link add {name} type veth peer name eth0 && ip link set {name} master lab up")
        set_up = [f"hostname {name}", *(shlex.join(["mount", *map(str, mount)]) for mount in mounts)]
        super().__init__([*network.enter, "unshare", "--uts", *OWN_PROCESSES], "\n".join(set_up))
        # The second is its number as the network's namespace sees it.
        pid = Path(f"/proc/{self.init.pid}/status").read_text().partition("NSpid:")[2].split("\n")[0].split()[-2]
        network.check(f"ip link set eth0 netns {pid}")
        self.check(f"ip link set lo up && ip address add {address}/24 dev eth0 && ip link set eth0 up")

    def serve_ssh(self, public_key):
        (self.home / ".ssh/authorized_keys").write_text(public_key)
        self.check("ssh-keygen -q -t ed25519 -N '' -f /tmp/host_key")
        self.check("echo 22 > /proc/sys/net/ipv4/ip_unprivileged_port_start")
        self.check(shlex.join([*AS_ACCOUNT, SSHD, "-E", "/tmp/sshd.log"]))
        self.check("timeout 30 sh -c 'until ss -ltn | grep -q :22; do sleep 0.1; done' || ! cat /tmp/sshd.log")

    def programs(self):
        return self.check("ps -e -o comm=").split()

    def tries_to_get_out(self):
        """The kernel's count of connections and packets for which it had no IPv4 route."""
        names, counts = (line.split() for line in self.check("grep ^Ip: /proc/net/snmp").splitlines())
        return int(counts[names.index("OutNoRoutes")])
