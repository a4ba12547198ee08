"""Estimates a whole fit's time from a few steps of each stage."""

import math
import statistics
import time
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch

from trainables.contract.recipe import Network, Stage
from trainables.contract.request import FitRequest
from trainables.devices import hardware, seeds
from trainables.kernels.determinism import repeatable
from trainables.networks import building
from trainables.training.fit import PreparedFit
from trainables.training.linear_probe import solve_head
from trainables.training.loop import StageRun

_MOST_REPEATS = 7
_ENOUGH_SECONDS = 0.5
_FORWARD_SHARE = 0.4  # of a training step


def seconds_per_fit(request: FitRequest, pixels: np.ndarray) -> tuple[float, int]:
    """The estimated seconds of this fit in a warm worker, without snapshots, and the bytes of its weights."""
    with seeds.globals_restored(), repeatable(hardware.device()), torch.enable_grad():
        fit = PreparedFit.prepare(request, pixels)
        network = fit.build(0)
        seconds = _typical_seconds(lambda: fit.build(0))
        for stage in fit.stages:
            seconds += _stage_seconds(fit, network, stage) if isinstance(stage, Stage) else _probe_seconds(fit, network)
        seconds += _prediction_seconds(fit, network, pixels)
    members = fit.recipe.settings.ensemble
    return members * seconds, members * len(building.save_weights([network]))


def _stage_seconds(fit: PreparedFit, network: Network, stage: Stage) -> float:
    whole = StageRun(network, stage, fit.data, fit.request, 0)
    steps, settling_steps = whole.steps, whole.settling_samples / whole.samples_per_step
    del whole
    # Long enough to time, and too slow to diverge.
    trial = replace(stage, epochs=_MOST_REPEATS + 1, lr=1e-9)
    run, seconds = StageRun(network, trial, fit.data, replace(fit.request, budget=1.0), 0), 0.0
    if run.encodes_once:
        seconds, run.features = _feature_pass(fit, network)
    return seconds + _typical_seconds(run.advance) * (steps + _FORWARD_SHARE * settling_steps)


def _probe_seconds(fit: PreparedFit, network: Network) -> float:
    seconds, features = _feature_pass(fit, network)
    return seconds + _seconds(lambda: solve_head(network.head, features, fit.data.labels, None))


def _feature_pass(fit: PreparedFit, network: Network) -> tuple[float, torch.Tensor]:
    """The time to encode every training sample, and stand-ins for their features."""
    chunk = next(fit.data.in_order(building.chunk_size(fit.data.sample_shape)))
    encoder = network.encoder.eval()
    with torch.no_grad():
        features = building.encode(encoder, chunk, fit.request.precision)
        seconds = _typical_seconds(lambda: building.encode(encoder, chunk, fit.request.precision))
    return seconds * len(fit.data) / len(chunk), torch.randn(len(fit.data), *features.shape[1:], device=chunk.device)


def _prediction_seconds(fit: PreparedFit, network: Network, pixels: np.ndarray) -> float:
    size = building.chunk_size(fit.data.sample_shape)
    sizes = [len(group) for group in fit.request.held_out]
    chunks = sum(math.ceil(rows / size) if fit.request.keep_model else rows / size for rows in sizes)
    chunk = np.resize(fit.request.train, size)
    return _typical_seconds(lambda: fit.predict([[network]], pixels, [chunk])) * chunks if chunks else 0.0


def _typical_seconds(work: Callable[[], object]) -> float:
    work()  # the first call also builds kernels and grows the heap
    times = [_seconds(work)]
    while len(times) < _MOST_REPEATS and sum(times) < _ENOUGH_SECONDS:
        times.append(_seconds(work))
    return statistics.median(times)


def _seconds(work: Callable[[], object]) -> float:
    start = _now()
    work()
    return _now() - start


def _now() -> float:
    if hardware.device().type == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter()
