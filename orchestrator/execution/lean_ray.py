"""Fits a private Ray to a study: its workers start with torch imported, and what a study never uses is left out."""

import os
import shlex
import sys
from collections.abc import Mapping
from typing import Any

NOT_STARTED = ("start_api_server", "start_monitor", "start_log_monitor")  # the dashboard, autoscaler and log relay
WARM_WORKERS = {
    "RAY_preload_python_modules": "orchestrator.execution.preload",
    "RAY_kill_idle_workers_interval_ms": "0",  # else it ends them as the first trials reserve their CPUs
}
# The node manager insists on a dashboard agent, ends if that does, and waits for it to name any port that is not given.
IDLE_AGENT = "import os, time\nparent = os.getppid()\nwhile os.getppid() == parent != 1: time.sleep(1)"
WITHOUT_DASHBOARD_AGENT = {
    "--dashboard_agent_command": shlex.join([sys.executable, "-IS", "-c", IDLE_AGENT]),
    "--metrics-agent-port": "-1",
    "--metrics_export_port": "-1",
    "--dashboard_agent_listen_port": "-1",
}


def make_lean(workers: int, *, on_gpus: bool) -> None:
    """Call before `ray.init`, which has no options for these. They hold for the rest of the process."""
    from ray._private import accelerators, node, utils

    os.environ.update(WARM_WORKERS)
    for start in NOT_STARTED:
        setattr(node.Node, start, lambda *arguments, **options: None)
    utils.get_dashboard_dependency_error = lambda: ImportError()  # it finds out by importing the dashboard
    cards = accelerators.NvidiaGPUAcceleratorManager.get_current_node_num_accelerators() if on_gpus else 0
    _change_node_manager(
        WITHOUT_DASHBOARD_AGENT | {"--num_prestart_python_workers": str(min(workers, cards or workers))}
    )
    # Asked politely, each process takes up to a second to end, and none has anything to save.
    nodes: Any = node.Node
    kill_all = nodes.kill_all_processes
    nodes.kill_all_processes = lambda self, **_: kill_all(self, check_alive=False)


def give_trials_no_environment() -> None:
    """A trial with an environment of its own would not get a worker that has started. These inherit ours anyway."""
    from ray.tune.execution import class_cache

    class_cache.DEFAULT_ENV_VARS.clear()
    class_cache.ENV_VARS_TO_PROPAGATE.clear()


def _change_node_manager(changes: Mapping[str, str]) -> None:
    from ray._private import services

    start = services.start_ray_process

    def start_changed(command: list[str], *arguments: Any, **options: Any) -> Any:
        if any(word.startswith("--dashboard_agent_command=") for word in command):
            command = [word for word in command if word.partition("=")[0] not in changes]
            command += [f"{option}={value}" for option, value in changes.items()]
        return start(command, *arguments, **options)

    services.start_ray_process = start_changed
