"""Ray's real autoscaler on loopback, with cluster.yaml's own node types and logical GPUs.

`python -m tests.clusters.autoscaling STUDY` compares a study there, with one node killed, with one machine's.
"""

import contextlib
import json
import sys
import tempfile
from pathlib import Path

import psutil
from ray.autoscaler._private.fake_multi_node import node_provider as fake
from ruamel.yaml import YAML

from tests.clusters.loopback_cluster import ADDRESS, LoopbackCluster, kill_tree
from tests.cohorts import nestfold, records, start_nestfold, table, wait_for
from tests.faults import RESULTS

CLUSTER_FILE = Path(__file__).parents[2] / "cluster.yaml"


class NoCapacity(fake.FakeMultiNodeProvider):
    def create_node_with_resources_and_labels(self, *arguments, **options):
        raise RuntimeError("InsufficientInstanceCapacity")


class AutoscaledCluster(LoopbackCluster):
    """Only the provider differs from the file's: it starts each node as processes on this machine."""

    def __init__(self, most_workers, provider=f"{fake.__name__}.FakeMultiNodeProvider"):
        super().__init__(hidden=None)
        shipped = YAML(typ="safe").load(CLUSTER_FILE)
        kinds = shipped["available_node_types"]
        kinds[fake.FAKE_HEAD_NODE_TYPE] = kinds.pop(shipped["head_node_type"])
        flags = ("use_node_id_as_ip", "disable_node_updaters", "disable_launch_config_check", "launch_multiple")
        commands = ("initialization", "setup", "head_setup", "worker_setup", "head_start_ray", "worker_start_ray")
        config = {
            **{f"{name}_commands": [] for name in commands},
            "file_mounts": {},
            "cluster_synced_files": [],
            "cluster_name": shipped["cluster_name"],
            "max_workers": most_workers,
            "idle_timeout_minutes": 0.1,
            "provider": {"type": "external", "module": provider, "head_node_id": fake.FAKE_HEAD_NODE_ID}
            | dict.fromkeys(flags, True),
            "auth": {},
            "head_node_type": fake.FAKE_HEAD_NODE_TYPE,
            "available_node_types": kinds,
        }
        file = self._scratch / "autoscaling.yaml"
        file.write_text(json.dumps(config))
        self.head_options = [f"--autoscaling-config={file}"]
        self.env |= {
            "RAY_FAKE_CLUSTER": "1",
            "RAY_enable_autoscaler_v2": "1",
            "RAY_CLOUD_INSTANCE_ID": fake.FAKE_HEAD_NODE_ID,
            "RAY_OVERRIDE_NODE_ID_FOR_TESTING": fake.FAKE_HEAD_NODE_ID,
            "AUTOSCALER_UPDATE_INTERVAL_S": "1",
            "PYTHONPATH": str(CLUSTER_FILE.parent),
            # Every node is really this one machine.
            "RAY_DEFAULT_OBJECT_STORE_MAX_MEMORY_BYTES": str(2 * 10**8),
            "RAY_enable_worker_prestart": "0",
            "RAY_prestart_worker_first_driver": "0",
        }

    def workers(self):
        """Each worker node's raylet."""
        found = []
        for process in psutil.Process(self.head.pid).children(recursive=True):
            with contextlib.suppress(psutil.Error):
                if process.name() == "raylet" and process.ppid() != self.head.pid and process.status() != "zombie":
                    found.append(process)
        return found

    def start_run(self, study, run):
        env = {name: value for name, value in self.env.items() if value != fake.FAKE_HEAD_NODE_ID}
        return start_nestfold("run", study, "--out", run, "--address", ADDRESS, prefix=self.prefix, env=env)


def progress(run):
    with contextlib.suppress(FileNotFoundError):
        return json.loads((run / ".nestfold/progress.json").read_text())
    return {"busy_slots": 0}


def run_from_no_workers_and_back(study, run, alone, most_workers, while_busy=lambda: None):
    """One node is killed once three are training. Returns what the command said, and the most workers at a time."""
    with AutoscaledCluster(most_workers) as cluster:
        assert not cluster.workers()
        driver, counts = cluster.start_run(study, run), []
        wait_for(lambda: progress(run)["busy_slots"] >= 3 and records(run), driver)
        finished = records(run)
        counts.append(len(cluster.workers()))
        kill_tree(cluster.workers()[0].pid)
        while_busy()
        wait_for(lambda: counts.append(len(cluster.workers())) or driver.poll() is not None, cluster.head, 3000, 0.5)
        said = driver.communicate()[0]
        assert driver.returncode == 0, said
        wait_for(lambda: not cluster.workers(), cluster.head, 60, 0.5)
    assert finished.items() <= records(run).items(), "a finished fit was lost or repeated"
    for name in RESULTS:
        assert table(run, name).equals(table(alone, name)), name
    return said, max(counts)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        alone, run = Path(scratch, "alone"), Path(scratch, "autoscaled")
        nestfold("run", sys.argv[1], "--out", alone, timeout=None)
        said, most = run_from_no_workers_and_back(sys.argv[1], run, alone, most_workers=4)
        print(f"{said}\n{len(records(run))} fits on up to {most} workers, one killed, then none: the same predictions.")
