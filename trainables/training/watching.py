"""An inner fit's held-out predictions at a few epochs of its last stage. They change no trained bit."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor

from trainables.contract.recipe import Network
from trainables.contract.request import Curve, FitRequest, Snapshots
from trainables.contract.trace import Trace
from trainables.devices import seeds
from trainables.networks import building
from trainables.networks.inputs import as_input, read
from trainables.training.loop import StageRun

COST_SHARE = 0.04  # of the stage's training
LONE_POINT_SHARE = 0.07  # a short fit needs one point to show a trend at all
MOST_POINTS = 19
NOTE_SECONDS = 10.0
_PASSES_A_STEP = 2.5  # forward passes that take as long, as measured on small networks
_SETTLING_SAMPLES = (32, 64)


class Watcher:
    """Follows a fit's first network."""

    def __init__(self, request: FitRequest, pixels: np.ndarray, store: Snapshots | None) -> None:
        self._request, self._pixels, self._store = request, pixels, store
        self._rows = sum(map(len, request.held_out))
        self._settling = int(np.clip(len(request.train) // 4, *_SETTLING_SAMPLES))
        self._points: dict[int, Tensor] = {}
        self._last_note = time.monotonic()

    def after_epoch(self, run: StageRun, earlier: Curve, *, last_stage: bool) -> None:
        epoch = run.step // run.steps_per_epoch
        if last_stage and epoch in self._epochs_watched(run):
            with _state_restored(run.network):
                run.settle_batch_norm(self._settling)
                run.held_out_logits[epoch] = self.logits(run.network)
        if self._store is not None and time.monotonic() - self._last_note >= NOTE_SECONDS:
            self.keep_points(run, earlier)
            trace = self._trace([*(row["loss"] for row in earlier), *run.epoch_losses()])
            self._store.save(self._request.trace_name, trace.to_bytes())
            self._last_note = time.monotonic()

    def keep_points(self, run: StageRun, earlier: Curve) -> None:
        self._points = {len(earlier) + epoch: logits for epoch, logits in run.held_out_logits.items()}

    def finished(self, curve: Curve, logits: Tensor) -> Trace:
        self._points[len(curve)] = logits
        return self._trace([row["loss"] for row in curve])

    @torch.no_grad()
    def logits(self, network: Network) -> Tensor:
        request, size = self._request, building.chunk_size(self._pixels.shape[1:])
        network.eval()
        chunks = []
        for rows in (group[start : start + size] for group in request.held_out for start in range(0, len(group), size)):
            seeds.seed_globals("predict")
            features = building.encode(network.encoder, as_input(read(self._pixels, rows)), request.precision)
            chunks.append(building.classify(network, features, request.classes).float())
        return torch.cat(chunks).cpu()

    def _epochs_watched(self, run: StageRun) -> set[int]:
        """Evenly spread, and whatever the budget, so that a promoted fit finds them in its snapshot."""
        stage = run.stage
        passes = 0 if run.encodes_once else 1 if stage.frozen_encoder else _PASSES_A_STEP
        area = stage.patches.size**2 / math.prod(self._pixels.shape[2:]) if stage.patches else 1
        training = stage.epochs * run.steps_per_epoch * run.samples_per_step * stage.views * area * passes
        point = self._rows + min(run.settling_samples, 1) * self._settling
        affordable = max(int(COST_SHARE * training / point), int(point <= LONE_POINT_SHARE * training))
        points = min(affordable, MOST_POINTS, stage.epochs - 1)
        return {round(stage.epochs * number / (points + 1)) for number in range(1, points + 1)}

    def _trace(self, losses: list[float]) -> Trace:
        epochs = sorted(self._points)
        logits = np.array([self._points[epoch].numpy() for epoch in epochs], np.float32)
        return Trace(np.array(losses), np.array(epochs, int), logits.reshape(-1, self._rows, self._request.classes))


@contextmanager
def _state_restored(network: Network) -> Iterator[None]:
    """Each module's mode, and the buffers that a forward pass changes."""
    modes = {module: module.training for module in network.modules()}
    before = {name: buffer.clone() for name, buffer in network.named_buffers()}
    yield
    for name, buffer in network.named_buffers():
        if name in before and not torch.equal(buffer, before[name]):
            buffer.detach().copy_(before[name])
    for module, training in modes.items():
        module.training = training
