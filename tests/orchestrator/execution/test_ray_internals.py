"""Ray's switches and private names whose loss would raise no error, so that no whole study need notice it.

The others fail a whole study: Tune's hooks and trial metadata in tests/studies, and the session's folder, the
autoscaler's status, its file and its log in tests/clusters.
"""

import inspect
import mmap
import re
from pathlib import Path

import pytest

from orchestrator import execution
from orchestrator.execution import lean_ray
from orchestrator.execution.node import keep_private

pytestmark = pytest.mark.slow

READ_IN = {
    "RAY_USAGE_STATS_ENABLED": "_common/usage/usage_constants.py",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "_private/ray_constants.py",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "_private/ray_constants.py",
    "RAY_START_HOOK": "scripts/scripts.py",
    "RAY_AIR_NEW_OUTPUT": "tune/experimental/output.py",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "tune/utils/callback.py",
    "TUNE_DISABLE_SIGINT_HANDLER": "tune/tune.py",
    "TUNE_GLOBAL_CHECKPOINT_S": "tune/execution/tune_controller.py",
    "TUNE_MAX_PENDING_TRIALS_PG": "tune/execution/tune_controller.py",
    "RAY_AUTH_MODE": "core/src/ray/raylet/raylet",
    "RAY_AUTH_TOKEN": "core/src/ray/raylet/raylet",
    "RAY_enable_metrics_collection": "core/src/ray/raylet/raylet",
    "RAY_task_events_report_interval_ms": "core/src/ray/raylet/raylet",
    "RAY_preload_python_modules": "core/src/ray/raylet/raylet",
    "RAY_kill_idle_workers_interval_ms": "core/src/ray/raylet/raylet",
    "RAY_memory_monitor_refresh_ms": "core/src/ray/raylet/raylet",
}


@pytest.fixture
def ray():
    import ray

    return ray


def test_ray_still_reads_every_switch_that_we_set(ray):
    ours = "".join(file.read_text() for file in Path(execution.__file__).parent.glob("*.py"))
    for switch in set(re.findall(r'"((?:RAY|TUNE)_\w+)"', ours)):
        with (Path(ray.__file__).parent / READ_IN[switch]).open("rb") as file:
            assert mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ).find(switch.encode()) >= 0, switch


def test_the_start_hook_replaces_names_that_ray_still_uses(ray, monkeypatch):
    from ray._private import node, parameter, ray_constants, services
    from ray.scripts import scripts

    replaced = {ray_constants: "ENABLE_RAY_CLUSTER", services: "get_node_ip_address", node.Node: "start_api_server"}
    for owner, name in replaced.items():
        monkeypatch.setattr(owner, name, None)  # raises if the name is gone, and puts it back afterwards
    parameters = parameter.RayParams(node_ip_address="127.0.0.2", ray_client_server_port=10001)
    before = set(vars(parameters))
    keep_private(parameters, head=True)
    assert all(getattr(owner, name) for owner, name in replaced.items())
    assert set(vars(parameters)) == before and parameters.ray_client_server_port is None

    starting = inspect.getsource(scripts)
    assert "ray_constants.ENABLE_RAY_CLUSTER" in starting and "services.get_node_ip_address(" in starting
    assert "self.start_api_server(" in inspect.getsource(node.Node.start_head_processes)


def test_a_lean_ray_replaces_names_that_ray_still_uses(ray):
    from ray._private import node, services

    starting = inspect.getsource(node.Node.start_head_processes) + inspect.getsource(node.Node.start_ray_processes)
    assert all(f"self.{name}(" in starting for name in lean_ray.NOT_STARTED)
    raylet = inspect.getsource(services.start_raylet)
    assert all(
        word in raylet
        for word in ("--dashboard_agent_command=", "--num_prestart_python_workers=", "get_dashboard_dependency_error(")
    )


def test_a_bootstrap_file_at_home_keeps_ray_from_asking_clouds_who_hosts_it(ray, monkeypatch, tmp_path):
    from ray._common.usage import usage_lib

    asked = []
    monkeypatch.setattr(usage_lib, "get_cloud_from_metadata_requests", lambda: asked.append(True))
    (tmp_path / "config.yaml").write_text("{}")
    usage_lib.get_cluster_config_to_report(str(tmp_path / "config.yaml"))
    assert not asked
    caller = Path(ray.__file__).parent / "dashboard/modules/usage_stats/usage_stats_head.py"
    assert "~/ray_bootstrap_config.yaml" in caller.read_text()


def test_a_private_rays_trials_have_no_environment_so_that_they_get_the_warm_workers(ray, monkeypatch):
    from ray.tune.execution import class_cache

    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "one of those that Tune passes on")
    for name in ("DEFAULT_ENV_VARS", "ENV_VARS_TO_PROPAGATE"):
        monkeypatch.setattr(class_cache, name, getattr(class_cache, name).copy())
    lean_ray.give_trials_no_environment()
    assert not class_cache._ActorClassCache().get(type("Trial", (), {}))._default_options["runtime_env"]


def test_tune_still_calls_the_hooks_that_only_save_time_and_memory(ray):
    from ray.tune.execution.tune_controller import TuneController

    controller = inspect.getsource(TuneController)
    assert "_scheduler_alg.choose_trial_to_run(" in controller and "_scheduler_alg.on_trial_complete(" in controller
