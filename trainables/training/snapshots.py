"""Saved training states, which spare a promoted fit, a killed fit and a shared stage from training twice.

A name stands for one stage's path of states, and its content for a step on that path. Any fit whose stage runs along
the same path, and at least as far, may start there.
"""

import dataclasses
import hashlib
import json
import time
import zlib
from collections.abc import Sequence

import safetensors.torch
import torch
from torch import Tensor

from trainables.contract.recipe import LinearProbe, Stage
from trainables.contract.request import Curve, FitRequest, Snapshots
from trainables.contract.settings import Settings
from trainables.networks.building import plain_tensors
from trainables.recipes import catalogue
from trainables.training.loop import StageRun, budgeted_epochs


class SnapshotKeeper:
    """Decides what one fit saves, and where it may start."""

    def __init__(
        self,
        store: Snapshots,
        request: FitRequest,
        settings: Settings,
        stages: Sequence[Stage | LinearProbe],
        every: float,
    ) -> None:
        self._store, self._request, self._stages, self._every = store, request, stages, every
        self._settings = dataclasses.asdict(settings)
        self._origin = [request.lineage, catalogue.recipe_version(request.recipe), request.precision, int(request.seed)]
        if request.pretrained is not None:  # by content: the path differs between machines, and may hold new weights
            self._settings.pop("weights", None)
            self._origin.append(request.pretrained.digest)
        self._last_save = time.monotonic()
        self._is_long = False

    def resume(self, run: StageRun, member: int, index: int) -> Curve | None:
        """Move a fresh run to its saved step, if there is one it can use, and return the earlier stages' curve."""
        name = self._name(member, index)
        state = _unpack(name, self._store.load(name))
        if state is None:
            return None
        step, optimiser = len(state["losses"]), _section(state, "optimiser.")
        if step > run.steps or (step < run.steps and not optimiser):
            return None
        run.network.load_state_dict(_section(state, "network."))
        if optimiser:
            run.optimiser.restore(optimiser)
        run.losses[:step], run.step = state["losses"], step
        return json.loads(state["curve"].numpy().tobytes())

    def after_step(self, run: StageRun, member: int, index: int, curve: Curve) -> None:
        overdue = time.monotonic() - self._last_save >= self._every
        self._is_long |= overdue
        if run.step < run.steps:
            if overdue:
                self._save(run, member, index, curve, with_optimiser=True)
            return
        continued = self._longer_fit_continues(index)
        later_stage = index + 1 < len(self._stages)
        more_to_train = later_stage or member + 1 < self._settings["ensemble"]
        shared = self._request.trained_again or (later_stage and run.stage.independent_of)
        if continued or shared or (more_to_train and self._is_long):
            self._save(run, member, index, curve, with_optimiser=continued)

    def _longer_fit_continues(self, index: int) -> bool:
        *earlier, stage = self._stages[: index + 1]
        unscheduled = isinstance(stage, Stage) and stage.schedule == "constant"
        return unscheduled and self._is_shortened(stage) and not any(map(self._is_shortened, earlier))

    def _is_shortened(self, stage: Stage | LinearProbe) -> bool:
        return isinstance(stage, Stage) and budgeted_epochs(stage, self._request.budget) < stage.epochs

    def _name(self, member: int, index: int) -> str:
        *earlier, stage = self._stages[: index + 1]
        assert isinstance(stage, Stage)
        deciding = {name: value for name, value in self._settings.items() if name not in stage.independent_of}
        # A schedule makes every step depend on the stage's length.
        fixed = earlier if stage.schedule == "constant" else [*earlier, stage]
        lengths = [budgeted_epochs(s, self._request.budget) for s in fixed if isinstance(s, Stage)]
        path = json.dumps([self._origin, member, index, stage.name, deciding, lengths], sort_keys=True, default=repr)
        return hashlib.sha256(path.encode()).hexdigest()[:40]

    def _save(self, run: StageRun, member: int, index: int, curve: Curve, *, with_optimiser: bool) -> None:
        state = {f"network.{key}": tensor for key, tensor in run.network.state_dict().items()}
        if with_optimiser:
            state |= {f"optimiser.{key}": tensor for key, tensor in run.optimiser.state().items()}
        state["losses"] = run.losses[: run.step]
        state["curve"] = torch.frombuffer(bytearray(json.dumps(curve).encode()), dtype=torch.uint8)
        name = self._name(member, index)
        state = plain_tensors(state)
        self._store.save(name, safetensors.torch.save(state | {"checksum": torch.tensor(_checksum(name, state))}))
        self._last_save = time.monotonic()


def _unpack(name: str, content: bytes | None) -> dict[str, Tensor] | None:
    if content is None:
        return None
    try:
        state = safetensors.torch.load(content)
        return state if int(state.pop("checksum")) == _checksum(name, state) else None
    except (safetensors.SafetensorError, KeyError, ValueError, RuntimeError):
        return None


def _checksum(name: str, state: dict[str, Tensor]) -> int:
    """Safetensors has none of its own, and a flipped bit would change a result unseen."""
    checksum = zlib.crc32(name.encode())
    for key, tensor in sorted(state.items()):
        checksum = zlib.crc32(f"{key}{tensor.dtype}{tuple(tensor.shape)}".encode(), checksum)
        checksum = zlib.crc32(tensor.reshape(-1).view(torch.uint8).numpy().data, checksum)
    return checksum


def _section(state: dict[str, Tensor], prefix: str) -> dict[str, Tensor]:
    return {key.removeprefix(prefix): tensor for key, tensor in state.items() if key.startswith(prefix)}
