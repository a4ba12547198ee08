"""Leaves out of a private Ray the processes that a study never uses. Each costs a second or so of imports."""

import os
import shlex
import sys
from collections.abc import Callable
from typing import Any

KEEP_WARM_WORKERS = {
    "RAY_kill_idle_workers_interval_ms": "0",  # else it ends them as the first trials reserve their CPUs
    "RAY_enable_worker_prestart": "0",  # those have not imported torch
    "RAY_prestart_worker_first_driver": "0",
}
# The node manager insists on a dashboard agent, ends if that does, and waits for it to name any port that is not given.
IDLE_AGENT = "import os, time\nparent = os.getppid()\nwhile os.getppid() == parent != 1: time.sleep(1)"
WITHOUT_DASHBOARD_AGENT = {
    "--dashboard_agent_command": shlex.join([sys.executable, "-IS", "-c", IDLE_AGENT]),
    "--metrics-agent-port": "-1",
    "--metrics_export_port": "-1",
    "--dashboard_agent_listen_port": "-1",
}


def make_lean() -> None:
    """Call before `ray.init`, which has no options for these. They hold for the rest of the process."""
    from ray._private import node, services, utils

    os.environ.update(KEEP_WARM_WORKERS)
    for start in ("start_api_server", "start_monitor", "start_log_monitor"):
        setattr(node.Node, start, lambda *arguments, **options: None)
    utils.get_dashboard_dependency_error = lambda: ImportError()  # it finds out by importing the dashboard
    services.start_ray_process = _without_dashboard_agent(services.start_ray_process)
    # Asked politely, each process takes up to a second to end, and none has anything to save.
    kill_all = node.Node.kill_all_processes
    node.Node.kill_all_processes = lambda self, **_: kill_all(self, check_alive=False)  # type: ignore[method-assign,assignment,misc]


def give_trials_no_environment() -> None:
    """A private Ray's workers inherit ours. One with an environment of its own starts Python twice."""
    from ray.tune.execution import class_cache

    class_cache.DEFAULT_ENV_VARS.clear()
    class_cache.ENV_VARS_TO_PROPAGATE.clear()


def _without_dashboard_agent(start: Callable[..., Any]) -> Callable[..., Any]:
    def start_without(command: list[str], *arguments: Any, **options: Any) -> Any:
        if any(word.startswith("--dashboard_agent_command=") for word in command):
            command = [word for word in command if word.partition("=")[0] not in WITHOUT_DASHBOARD_AGENT]
            command += [f"{option}={value}" for option, value in WITHOUT_DASHBOARD_AGENT.items()]
        return start(command, *arguments, **options)

    return start_without
