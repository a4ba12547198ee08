"""What runs on a worker: the Tune trial that fits, encodes samples or idles."""

import gc
import os
import platform
import signal
import time
import traceback
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import ray
from ray import tune

from orchestrator.execution.data_access import DataAccess
from orchestrator.execution.executor import Outcome, Reply
from orchestrator.execution.slots import Claim
from orchestrator.execution.versions import mismatch
from trainables.contract.request import Diverged, FitRequest
from trainables.devices.description import Hardware

if TYPE_CHECKING:
    from orchestrator.search.encodings import Encoding

HAND_BACK_SECONDS = 4.0  # twice what a batch of fits is meant to take


@dataclass(frozen=True, repr=False)
class TrialInput:
    """An assignment, with all that a worker needs for it."""

    access: DataAccess
    claim: Claim
    threads: int
    home: str
    fits: Mapping[str, FitRequest] = field(default_factory=dict)  # by key, in order
    encoding: "Encoding | None" = None
    rows: tuple[int, ...] = ()  # to encode
    idle_seconds: float = 0.0

    def __deepcopy__(self, memo: Any) -> "TrialInput":
        # Tune copies a trial's config several times, and keeps every copy.
        return self


@dataclass(frozen=True)
class WrongVersions:
    message: str


class FitTrial(tune.Trainable):
    @classmethod
    def default_resource_request(cls, config: dict[str, Any]) -> tune.PlacementGroupFactory:
        claim = config["input"].claim
        return tune.PlacementGroupFactory([{"CPU": claim.cpus, "GPU": claim.gpus}])

    def setup(self, config: dict[str, Any]) -> None:
        self.reset_config(config)
        self._refusal = _set_up(self._input)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        # Left in the config, the input would travel back with every result.
        self._input: TrialInput = self.config.pop("input")
        return True

    def step(self) -> dict[str, Reply | WrongVersions]:
        if self._refusal:
            return {"reply": self._refusal}
        if not (self._input.fits or self._input.encoding):
            time.sleep(self._input.idle_seconds)
            return {"reply": _reply(self._input.claim)}
        from trainables.devices import hardware

        with hardware.determinism_warnings() as warnings:
            reply = self._encode(self._input.encoding) if self._input.encoding else self._fit_all()
        return {"reply": replace(reply, warnings=tuple(warnings))}

    @cached_property
    def _pixels(self) -> np.ndarray:
        return self._input.access.pixels()

    def _fit_all(self) -> Reply:
        given, deadline = self._input, time.monotonic() + HAND_BACK_SECONDS
        left = len(given.fits)
        for key, request in given.fits.items():
            outcome, message = self._fit(key, request)
            left -= 1
            if outcome != "kept" or time.monotonic() > deadline:
                break
        return _reply(given.claim, outcome=outcome, message=message, not_begun=left)

    def _fit(self, key: str, request: FitRequest) -> tuple[Outcome, str]:
        from trainables.training.fit import run_fit

        access = self._input.access
        store, local, pixels = access.store, access.localised(request), self._pixels
        started = time.perf_counter()
        try:
            result = run_fit(local, pixels, store)
        except Diverged:
            result = None
        except (Exception, SystemExit) as error:
            return _failure(error, local, request)
        try:
            store.keep(key, result, time.perf_counter() - started)
        except OSError as error:
            return "cannot_write", error.strerror or str(error)
        return "kept", ""

    def _encode(self, encoding: "Encoding") -> Reply:
        from trainables.inference.features import encode

        given, local, pixels = self._input, self._input.access.localised(encoding), self._pixels
        started = time.perf_counter()
        try:
            encoded = encode(local.recipe, local.settings, local.pretrained, pixels, np.array(given.rows))
        except (Exception, SystemExit) as error:
            outcome, message = _failure(error, local, encoding)
            return _reply(given.claim, outcome=outcome, message=message)
        return _reply(given.claim, outcome="kept", encoded=encoded, seconds=time.perf_counter() - started)


def _failure(
    error: BaseException, local: "FitRequest | Encoding", sent: "FitRequest | Encoding"
) -> tuple[Outcome, str]:
    """An exception is a result: Tune would take it for a dead worker, and lose the warm process."""
    from trainables.devices import hardware

    if hardware.is_out_of_gpu_memory(error):
        return "out_of_gpu_memory", str(error)
    if isinstance(error, MemoryError) or "DefaultCPUAllocator" in str(error):
        return "out_of_memory", str(error)
    return "error", traceback.format_exc().replace(_folder_of(local), _folder_of(sent))


def _set_up(given: TrialInput) -> WrongVersions | None:
    # At a job's time limit, Ray's own handler would raise inside the fit, and pass for an error of its recipe.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    if message := mismatch(given.access.versions, ray.util.get_node_ip_address()):
        return WrongVersions(message)
    if given.access.remote_store is None:
        os.environ["HOME"] = given.home  # a private Ray starts in a scratch home
    from trainables.devices import hardware

    hardware.set_up(given.threads, given.claim.gpus)
    gc.freeze()  # or each full collection would walk through torch's own objects
    return None


def _reply(claim: Claim, **facts: Any) -> Reply:
    from trainables.devices import hardware

    node = ray.get_runtime_context().get_node_id()
    return Reply(node, platform.node(), _hardware(claim), peak_gpu_bytes=hardware.peak_gpu_bytes(), **facts)


@cache
def _hardware(claim: Claim) -> Hardware:
    """A process that is set up for another claim may have another device."""
    from trainables.devices import hardware

    return hardware.describe()


def _folder_of(request: "FitRequest | Encoding") -> str:
    return str(request.recipe.file.parent) if request.recipe.file else ""
