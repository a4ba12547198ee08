"""Starting a private Ray on this machine, or joining a cluster."""

import contextlib
import logging
import os
import secrets
import signal
import site
import socket
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import psutil

from data_prep.allocation import usable_cores, usable_memory
from data_prep.errors import InputError
from orchestrator.execution.lean_ray import make_lean

if TYPE_CHECKING:
    from orchestrator.study.schema import Resources

LONGEST_SCRATCH_PARENT = 24  # Ray's socket paths must stay under 107 bytes
DRIVER_BYTES = 2**30  # the command itself, and Ray's own processes
WORKER_BYTES = 2**29  # a worker that has imported torch, and trains the smallest of networks
CONNECT_SECONDS = 15
SLURM_GPU_GRANTS = ("CUDA_VISIBLE_DEVICES", "SLURM_JOB_GPUS", "SLURM_STEP_GPUS", "SLURM_GPUS_ON_NODE")

# Ray reads these as it is imported.
QUIET_TUNE = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # else `uv run` uploads the current folder
    "RAY_AIR_NEW_OUTPUT": "0",  # the new output prints a banner however quiet it is asked to be
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",  # Tune's own handler ends with exit status 0
    "TUNE_GLOBAL_CHECKPOINT_S": "1e12",  # we resume from our own records
    "TUNE_MAX_PENDING_TRIALS_PG": "100000",  # the dispatcher limits trials itself, as slots come and go
}
PRIVATE = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # binds to loopback, without probing for a routable address
    "RAY_AUTH_MODE": "token",
    "RAY_AUTH_TOKEN": secrets.token_hex(32),  # one for the process, as Ray keeps the first that it reads
    "RAY_enable_metrics_collection": "0",
    "RAY_task_events_report_interval_ms": "0",
}


def refuse_windows() -> None:
    # There Ray ignores HOME, and so cannot be kept from its look-ups.
    if sys.platform == "win32":
        raise InputError(
            "nestfold does not train on Windows itself. Use WSL: run `wsl --install`, and install it there."
        )


def offered_cpus(cpus_per_fit: int) -> int:
    """The cores that we may use, or fewer where our memory would not hold a worker on each."""
    workers = max(1, (usable_memory() - DRIVER_BYTES) // WORKER_BYTES)
    return min(usable_cores(), workers * cpus_per_fit)


def hidden_gpus() -> dict[str, str]:
    """The environment that keeps a SLURM job without GPUs off the node's, which not every cluster enforces."""
    granted = any(name in os.environ for name in SLURM_GPU_GRANTS)
    return {"CUDA_VISIBLE_DEVICES": ""} if "SLURM_JOB_ID" in os.environ and not granted else {}


def few_threads(cpus_per_fit: int) -> dict[str, str]:
    """Without this environment, hundreds of idle maths threads would start with each of Ray's processes."""
    return {"OMP_NUM_THREADS": str(cpus_per_fit), "OPENBLAS_NUM_THREADS": "1"}


@contextlib.contextmanager
def scratch_folder() -> Iterator[Path]:
    """A folder for Ray's sockets and logs that no other user can enter."""
    parent = tempfile.gettempdir()
    parent = parent if len(parent) <= LONGEST_SCRATCH_PARENT else "/tmp"
    with tempfile.TemporaryDirectory(prefix="nf", dir=parent, ignore_cleanup_errors=True) as folder:
        yield Path(folder)


@contextlib.contextmanager
def ray_session(
    address: str | None, workers: int | None, resources: "Resources", *, warm_workers: int = 0
) -> Iterator[Path]:
    """Yield a scratch folder while Ray is up. This sets the process's environment, so it suits a command only.

    With `warm_workers`, a private Ray is made lean, and starts so many at once.
    """
    refuse_windows()
    if address not in (None, "auto"):
        _require_listening(str(address))
    cpus_per_fit = resources.cpus_per_fit
    with scratch_folder() as scratch:
        os.environ.update(QUIET_TUNE)
        if address is None:
            os.environ.update(PRIVATE | few_threads(cpus_per_fit) | hidden_gpus())
        import ray

        if warm_workers and address is None:
            make_lean(warm_workers, on_gpus=resources.gpus_per_fit != 0)
        try:
            # Ray puts the current folder on the workers' path, where a user's data_prep.py would shadow ours.
            with contextlib.chdir(scratch):
                if address is None:
                    _start_private(scratch, workers * cpus_per_fit if workers else offered_cpus(cpus_per_fit))
                else:
                    _join(address)
            logging.getLogger("ray").setLevel(logging.CRITICAL)
            logging.getLogger("ray.tune").setLevel(logging.CRITICAL)
            signal.signal(signal.SIGTERM, signal.default_int_handler)
            yield scratch
        finally:
            _shut_down(ray)


def _start_private(scratch: Path, cpus: int) -> None:
    import ray

    # Without this file in the home folder, Ray asks three clouds' metadata services who hosts it.
    (scratch / "ray_bootstrap_config.yaml").write_text("{}")
    home = str(Path.home())
    os.environ.update(HOME=str(scratch), PYTHONUSERBASE=site.getuserbase())
    try:
        ray.init(
            address="local",
            num_cpus=cpus,
            include_dashboard=False,
            object_store_memory=2**28,  # workers map the prepared file, so the store holds next to nothing
            log_to_driver=False,
            logging_level=logging.CRITICAL,
            _temp_dir=str(scratch),
        )
    finally:
        os.environ["HOME"] = home


def _require_listening(address: str) -> None:
    """Ray would go on trying a wrong address for many minutes."""
    host, _, port = address.rpartition(":")
    if "://" in address or not port.isdecimal():
        raise InputError(f"--address {address}: give `auto` or the head's host:port, and run on a cluster node.")
    try:
        socket.create_connection((host.strip("[]"), int(port)), CONNECT_SECONDS).close()
    except (OSError, OverflowError, ValueError) as error:
        raise InputError(f"Could not join the Ray cluster at {address}: {error}") from None


def _join(address: str) -> None:
    import ray

    try:
        ray.init(address=address, log_to_driver=False, logging_level=logging.CRITICAL)
    except (OSError, RuntimeError, ValueError, ray.exceptions.AuthenticationError) as error:
        raise InputError(f"Could not join the Ray cluster at {address}: {error}") from None


def _shut_down(ray: Any) -> None:
    previous_handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    ours = psutil.Process().children(recursive=True)
    ray.shutdown()
    # Ray's agents would linger for a minute.
    for process in ours:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()
    signal.signal(signal.SIGINT, previous_handler)
