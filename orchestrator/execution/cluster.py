"""What a Ray cluster has, and what its autoscaler may add."""

import contextlib
import re
from pathlib import Path
from typing import Any

import ray
from ray.autoscaler.v2.sdk import get_cluster_status
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy
from ruamel.yaml import YAML

from data_prep.errors import InputError
from orchestrator.errors import StudyFailed
from orchestrator.execution import versions
from orchestrator.execution.slots import Capacity, Claim
from orchestrator.progress import counted, duration

HEAD = "node:__internal_head__"
LONGEST_REASON = 400
LOG_TAIL_BYTES = 2**18
ANSWER_SECONDS = 120  # for a task that claims nothing, and so waits only for a worker to start


class Cluster:
    def __init__(self, *, joined: bool) -> None:
        """Refuses live nodes with other versions. One that joins or answers later is checked by its first trial."""
        self._joined = joined
        self._kinds: list[Claim] = []
        self._most_workers = 0
        if joined:
            self._read_node_types(_autoscaling_config())
            _refuse_other_versions()

    def capacity(self) -> Capacity:
        nodes = {node["NodeID"]: _size(node["Resources"]) for node in ray.nodes() if node["Alive"]}
        room = max(0, self._most_workers - (len(nodes) - 1))
        known = [kind for kind in self._kinds if kind.cpus]
        due, launches = bool(room) and known != self._kinds, _launches() if room else ""
        return Capacity(nodes, known, room, due, launches, other_drivers=self._joined and _drivers() > 1)

    def _read_node_types(self, config: dict[str, Any]) -> None:
        most = config.get("max_workers", 2**31)
        for name, kind in config.get("available_node_types", {}).items():
            # A lab's machines are all of one type, the head's too.
            is_head = name == config.get("head_node_type")
            if allowed := kind.get("max_workers", 0 if is_head else most):
                self._kinds.append(_size(kind.get("resources") or {}))
                self._most_workers = min(most, self._most_workers + allowed)


def _autoscaling_config() -> dict[str, Any]:
    """Ray's autoscalers publish their node types nowhere, so this reads the file that the head's was started with."""

    def read() -> bytes:  # nested, so that it travels whole to a head without nestfold
        from pathlib import Path

        import psutil

        session = ray.get_runtime_context().get_session_name()
        for process in psutil.process_iter(["cmdline", "cwd"]):
            words = process.info["cmdline"] or []
            options = dict(word.partition("=")[::2] for word in words)
            if (file := options.get("--autoscaling-config")) and session in options.get("--logs-dir", ""):
                return Path(process.info["cwd"] or "", Path(file).expanduser()).read_bytes()
        return b"{}"

    try:
        written = ray.get(ray.remote(num_cpus=0, resources={HEAD: 1e-3})(read).remote(), timeout=ANSWER_SECONDS)
    except ray.exceptions.GetTimeoutError:
        raise StudyFailed(
            f"The cluster's head started no worker in {duration(ANSWER_SECONDS)}. Its raylet.out log says why."
        ) from None
    config: dict[str, Any] = YAML(typ="safe").load(written)
    return config


def _drivers() -> int:
    """The programs that are connected to the cluster, this one included."""
    return sum(not job["IsDead"] for job in ray._private.state.jobs())


def _launches() -> str:
    status = get_cluster_status(ray.get_runtime_context().gcs_address)
    starting = len(status.pending_nodes) + sum(launch.count for launch in status.pending_launches)
    said = [f"The autoscaler is starting {counted(starting, 'node')}."] if starting else []
    if status.failed_launches:
        failure = max(status.failed_launches, key=lambda launch: launch.failed_ts_s or 0)
        said.append(f"It could not start a node of type {failure.ray_node_type_name}: {_launch_error()}.")
    return " ".join(said)


def _launch_error() -> str:
    """The cloud's own words, which Ray leaves out of its status and only logs, on the head."""
    node: Any = ray._private.worker._global_node
    log = Path(node.get_logs_dir_path()) / "monitor.log"
    with contextlib.suppress(OSError), log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - LOG_TAIL_BYTES))
        if errors := re.findall(
            r"Failed to launch \d+ nodes of type [^ ]+: (.+)", file.read().decode(errors="replace")
        ):
            return str(errors[-1])[:LONGEST_REASON].rstrip(".")
    return f"{log} on the head says why"


def _refuse_other_versions() -> None:
    ray.cloudpickle.register_pickle_by_value(versions)
    check, expected = ray.remote(num_cpus=0)(versions.mismatch), versions.training_versions()
    answers = [
        check.options(scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=True)).remote(
            expected, node["NodeManagerAddress"]
        )
        for node in ray.nodes()
        if node["Alive"] and node["Resources"].get("CPU")
    ]
    answered, _ = ray.wait(answers, num_returns=len(answers), timeout=ANSWER_SECONDS)
    if faults := sorted(set(filter(None, ray.get(answered)))):
        raise InputError("\n".join(faults))


def _size(resources: dict[str, float]) -> Claim:
    return Claim(resources.get("CPU", 0), resources.get("GPU", 0))
