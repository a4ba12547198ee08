"""What runs on a worker: the probe of its hardware, and the Tune trial that trains one fit or idles."""

import os
import platform
import signal
import time
import traceback
from dataclasses import dataclass
from typing import Any

import numpy as np
import ray
from ray import tune

from orchestrator.execution.data_access import DataAccess
from orchestrator.execution.executor import Outcome, Reply
from orchestrator.execution.slots import Claim
from orchestrator.execution.versions import mismatch
from trainables.contract.request import Diverged, FitRequest


@dataclass(frozen=True, repr=False)
class TrialInput:
    """An assignment, with all that a worker needs for it."""

    access: DataAccess
    claim: Claim
    threads: int
    home: str
    key: str = ""
    request: FitRequest | None = None  # none: idle
    idle_seconds: float = 0.0

    def __deepcopy__(self, memo: Any) -> "TrialInput":
        # Tune copies a trial's config several times, and keeps every copy.
        return self


@dataclass(frozen=True)
class WrongVersions:
    message: str


def probe_worker(given: TrialInput) -> Reply | WrongVersions:
    return _set_up(given) or _reply()


class FitTrial(tune.Trainable):
    @classmethod
    def default_resource_request(cls, config: dict[str, Any]) -> tune.PlacementGroupFactory:
        claim = config["input"].claim
        return tune.PlacementGroupFactory([{"CPU": claim.cpus, "GPU": claim.gpus}])

    def setup(self, config: dict[str, Any]) -> None:
        self.reset_config(config)
        self._pixels: np.ndarray | None = None
        self._refusal = _set_up(self._input)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        # Left in the config, the input would travel back with every result.
        self._input: TrialInput = self.config.pop("input")
        return True

    def step(self) -> dict[str, Reply | WrongVersions]:
        if self._refusal:
            return {"reply": self._refusal}
        if self._input.request is None:
            time.sleep(self._input.idle_seconds)
            return {"reply": _reply()}
        from trainables.devices import hardware

        with hardware.determinism_warnings() as warnings:
            outcome, message = self._fit(self._input.request)
        return {"reply": _reply(outcome, message, tuple(warnings))}

    def _fit(self, request: FitRequest) -> tuple[Outcome, str]:
        """An exception is a result: Tune would take it for a dead worker, and lose the warm process."""
        from trainables.devices import hardware
        from trainables.training.fit import run_fit

        access = self._input.access
        store, local = access.store(), access.localised(request)
        if self._pixels is None:
            self._pixels = access.pixels()
        started = time.perf_counter()
        try:
            result = run_fit(local, self._pixels, store)
        except Diverged:
            result = None
        except (Exception, SystemExit) as error:
            if hardware.is_out_of_gpu_memory(error):
                return "out_of_gpu_memory", str(error)
            if isinstance(error, MemoryError) or "DefaultCPUAllocator" in str(error):
                return "out_of_memory", str(error)
            return "error", traceback.format_exc().replace(_folder_of(local), _folder_of(request))
        try:
            store.keep(self._input.key, result, time.perf_counter() - started)
        except OSError as error:
            return "cannot_write", error.strerror or str(error)
        return "kept", ""


def _set_up(given: TrialInput) -> WrongVersions | None:
    # At a job's time limit, Ray's own handler would raise inside the fit, and pass for an error of its recipe.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    if message := mismatch(given.access.versions, ray.util.get_node_ip_address()):
        return WrongVersions(message)
    if given.access.remote_store is None:
        os.environ["HOME"] = given.home  # a private Ray starts in a scratch home
    from trainables.devices import hardware

    hardware.set_up(given.threads, given.claim.gpus)
    return None


def _reply(outcome: Outcome = "idle", message: str = "", warnings: tuple[str, ...] = ()) -> Reply:
    from trainables.devices import hardware

    node = ray.get_runtime_context().get_node_id()
    return Reply(node, platform.node(), hardware.describe(), outcome, message, hardware.peak_gpu_bytes(), warnings)


def _folder_of(request: FitRequest) -> str:
    return str(request.recipe.file.parent) if request.recipe.file else ""
