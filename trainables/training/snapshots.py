"""Saved training states, which spare a promoted fit, a killed fit and a shared stage from training twice.

A name stands for one stage's path of states, and its content for a step on that path. Any fit whose stage runs along
the same path, and at least as far, may start there. A finished network has a name of its own, under which
an outer fit finds the inner models that it tests.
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

from trainables.contract.recipe import LinearProbe, Network, Stage
from trainables.contract.request import Curve, FitRequest, Snapshots, snapshot_prefix
from trainables.contract.settings import Settings
from trainables.networks.building import plain_tensors
from trainables.networks.stored_weights import json_of, json_tensor, with_pretrained, without_pretrained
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
        state = self._load(self._name(member, index))
        if state is None:
            return None
        step, optimiser = len(state["losses"]), _section(state, "optimiser.")
        if step > run.steps or (step < run.steps and not optimiser):
            return None
        run.network.load_state_dict(_section(state, "network."))
        if optimiser:
            run.optimiser.restore(optimiser)
        run.losses[:step], run.step = state["losses"], step
        run.held_out_logits = {int(epoch): logits for epoch, logits in _section(state, "held_out.").items()}
        return json_of(state["curve"])

    def restore_finished(self, network: Network, member: int) -> Curve | None:
        """Give a fresh network the state in which an earlier fit left it, if that was saved, and return its curve."""
        # A watched fit has to pass through the epochs that it watches.
        state = None if self._request.watched else self._load(self._finished_name(member))
        if state is None:
            return None
        network.load_state_dict(_section(state, "network."))
        return json_of(state["curve"])

    def after_training(self, network: Network, member: int, curve: Curve) -> None:
        if self._request.trained_again:
            self._write(self._finished_name(member), network, curve, {})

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
        shared = later_stage and run.stage.independent_of
        if continued or shared or (more_to_train and self._is_long):
            self._save(run, member, index, curve, with_optimiser=continued)

    def _longer_fit_continues(self, index: int) -> bool:
        *earlier, stage = self._stages[: index + 1]
        return self._is_shortened(stage) and not any(map(self._is_shortened, earlier))

    def _is_shortened(self, stage: Stage | LinearProbe) -> bool:
        return isinstance(stage, Stage) and budgeted_epochs(stage, self._request.budget) < stage.epochs

    def _name(self, member: int, index: int) -> str:
        *earlier, stage = self._stages[: index + 1]
        assert isinstance(stage, Stage)
        deciding = {name: value for name, value in self._settings.items() if name not in stage.independent_of}
        lengths = [budgeted_epochs(s, self._request.budget) for s in earlier if isinstance(s, Stage)]
        if stage.schedule != "constant":  # every step then depends on the stage's full length
            lengths.append(stage.epochs)
        watched = self._request.watched if index + 1 == len(self._stages) else ""
        return self._hashed(member, index, stage.name, deciding, lengths, watched)

    def _finished_name(self, member: int) -> str:
        return self._hashed(member, "finished", self._settings, float(self._request.budget))

    def _hashed(self, *place: object) -> str:
        path = json.dumps([self._origin, *place], sort_keys=True, default=repr)
        return snapshot_prefix(self._request.lineage) + hashlib.sha256(path.encode()).hexdigest()[:40]

    def _save(self, run: StageRun, member: int, index: int, curve: Curve, *, with_optimiser: bool) -> None:
        state = {f"held_out.{epoch}": logits for epoch, logits in run.held_out_logits.items()}
        if with_optimiser:
            state |= {f"optimiser.{key}": tensor for key, tensor in run.optimiser.state().items()}
        state["losses"] = run.losses[: run.step]
        self._write(self._name(member, index), run.network, curve, state)

    def _load(self, name: str) -> dict[str, Tensor] | None:
        state = _unpack(name, self._store.load(name))
        return None if state is None else with_pretrained(state, filter(None, [self._request.pretrained]))

    def _write(self, name: str, network: Network, curve: Curve, others: dict[str, Tensor]) -> None:
        state = plain_tensors({f"network.{key}": tensor for key, tensor in network.state_dict().items()})
        state = without_pretrained(state, self._request.pretrained) | plain_tensors(others)
        state["curve"] = json_tensor(curve)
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
