"""The Tune trial: one fit, or a parked trial that keeps a warm worker for the next one."""

import os
import time
import traceback
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import ray
from ray import tune

from orchestrator.tuning.slots import Claim
from orchestrator.tuning.supply import Supply
from orchestrator.versions import mismatch
from trainables.request import Diverged, FitRequest

Outcome = Literal["parked", "kept", "error", "out_of_memory", "cannot_write", "wrong_version"]


@dataclass(frozen=True, repr=False)
class Order:
    supply: Supply
    claim: Claim
    threads: int
    home: str
    key: str = ""
    request: FitRequest | None = None  # none: parked
    nap: float = 0.0

    def __deepcopy__(self, memo: Any) -> "Order":
        # Tune copies a trial's config several times, and keeps every copy.
        return self


@dataclass(frozen=True)
class Reply:
    outcome: Outcome
    message: str = ""
    hardware: dict[str, Any] | None = None
    peak_gpu_bytes: int = 0


class FitTrial(tune.Trainable):
    @classmethod
    def default_resource_request(cls, config: dict[str, Any]) -> tune.PlacementGroupFactory:
        claim = config["order"].claim
        return tune.PlacementGroupFactory([{"CPU": claim.cpus, "GPU": claim.gpus}])

    def setup(self, config: dict[str, Any]) -> None:
        self.reset_config(config)
        self._pixels: np.ndarray | None = None
        order = self._order
        self._mismatch = mismatch(order.supply.versions, ray.util.get_node_ip_address())
        if self._mismatch:
            return
        if order.supply.remote_store is None:
            os.environ["HOME"] = order.home  # a private Ray starts in a scratch home
        import torch

        from trainables import hardware

        hardware.set_up(order.threads)
        if torch.cuda.is_available():
            # So that the fit which outgrows its share is the one to run out of memory, and not its neighbour.
            torch.cuda.set_per_process_memory_fraction(order.claim.gpus)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        # Left in the config, the order would travel back with every result.
        self._order: Order = self.config.pop("order")
        return True

    def step(self) -> dict[str, Any]:
        if self._mismatch:
            return {"reply": Reply("wrong_version", self._mismatch)}
        from trainables import hardware

        outcome: Outcome = "parked"
        message = ""
        if self._order.request:
            outcome, message = self._fit(self._order.request)
        else:
            time.sleep(self._order.nap)
        return {"reply": Reply(outcome, message, hardware.describe(), hardware.peak_gpu_bytes())}

    def _fit(self, request: FitRequest) -> tuple[Outcome, str]:
        """An exception is a result: Tune would take it for a dead worker, and lose the warm process."""
        import torch

        from trainables.fit import run_fit

        supply = self._order.supply
        store, local = supply.store(), supply.localised(request)
        if self._pixels is None:
            self._pixels = supply.pixels()
        started = time.perf_counter()
        try:
            result = run_fit(local, self._pixels, store)
        except Diverged:
            result = None
        except torch.OutOfMemoryError as error:
            return "out_of_memory", str(error)
        except (Exception, SystemExit):
            return "error", traceback.format_exc().replace(_file_of(local), _file_of(request))
        try:
            store.keep(self._order.key, result, time.perf_counter() - started)
        except OSError as error:
            return "cannot_write", error.strerror or str(error)
        return "kept", ""


def _file_of(request: FitRequest) -> str:
    return request.recipe.rpartition(":")[0]
