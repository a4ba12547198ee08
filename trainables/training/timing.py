"""Times a few steps of each kind of work, from which a whole study's time is estimated.

On a CPU the clock counts this thread's processor time, so a busy machine gives the same answer as an idle one.
"""

import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch

from trainables.contract.recipe import Network, Stage
from trainables.contract.references import RecipeReference, WeightsFile
from trainables.contract.request import FitRequest, SettingValues
from trainables.devices import hardware, seeds
from trainables.inference.features import encode
from trainables.kernels.determinism import repeatable
from trainables.linear.solver import Design
from trainables.networks import building
from trainables.networks.inputs import as_input, read
from trainables.recipes import catalogue
from trainables.training.fit import PreparedFit
from trainables.training.linear_probe import solve_head
from trainables.training.loop import StageRun

_MOST_REPEATS = 7
_ENOUGH_SECONDS = 0.3
_FORWARD_SHARE = 0.4  # of a training step
_MOST_LINEAR_ROWS = 400


class FitTimes(NamedTuple):
    """Seconds in a warm worker, without snapshots."""

    building: float
    training: float
    predicting: float  # one held-out row
    weight_bytes: int


class EncoderTimes(NamedTuple):
    building: float
    encoding: float  # one sample
    features: int
    sample_bytes: int


def time_fit(request: FitRequest, pixels: np.ndarray) -> FitTimes:
    """Where the request lacks the pretrained weights that its settings ask for, random ones stand in."""
    with seeds.globals_restored(), repeatable(hardware.device()), torch.enable_grad():
        settings = _startable(request.recipe, request.settings, request.pretrained)
        fit = PreparedFit.prepare(replace(request, settings=settings), pixels)
        fit = replace(fit, recipe=catalogue.load_recipe(request.recipe, request.settings))
        network = fit.build(0)
        built = _seconds(lambda: fit.build(0))
        training = sum(
            _stage_seconds(fit, network, stage) if isinstance(stage, Stage) else _probe_seconds(fit, network)
            for stage in fit.stages
        )
        chunk = np.resize(request.train, building.chunk_size(fit.data.sample_shape))
        predicting = _prediction_seconds(fit, network, pixels, chunk) / len(chunk)
    members, size = fit.recipe.settings.ensemble, len(building.save_weights([network], request.pretrained))
    return FitTimes(members * built, members * training, members * predicting, members * size)


def time_encoder(
    recipe: RecipeReference, settings: SettingValues, pretrained: WeightsFile | None, pixels: np.ndarray
) -> EncoderTimes:
    settings, row, start = _startable(recipe, settings, pretrained), np.array([0]), _now()
    arrays = encode(recipe, settings, pretrained, pixels, row)
    first = _now() - start
    seconds = _median_seconds(lambda: encode(recipe, settings, pretrained, pixels, row))
    size = sum(array.nbytes for array in arrays.values())
    return EncoderTimes(max(0.0, first - seconds), seconds, arrays["features"].shape[1], size)


def time_linear_fit(rows: int, inputs: int, classes: int, strengths: Sequence[float]) -> float:
    """The mean seconds of a fit, among those of one training set, from correlated noise of its size."""
    timed, noise = min(rows, _MOST_LINEAR_ROWS), np.random.default_rng(0)
    features = noise.standard_normal((timed, inputs)) / np.sqrt(np.arange(1, inputs + 1))
    labels = np.arange(timed) % classes
    features[:, 0] += labels

    def fits() -> None:
        design = Design.of(features, None)
        for strength in strengths:
            design.solve(labels, classes, strength)

    growth = rows * min(rows, inputs) / (timed * min(timed, inputs))
    return growth * min(_seconds(fits), _seconds(fits)) / len(strengths)


def _startable(recipe: RecipeReference, settings: SettingValues, pretrained: WeightsFile | None) -> SettingValues:
    absent = pretrained is None and catalogue.weights_source(recipe, settings).download
    return {**settings, "pretrained": False} if absent else settings


def _stage_seconds(fit: PreparedFit, network: Network, stage: Stage) -> float:
    whole = StageRun(network, stage, fit.data, fit.request, 0)
    steps, settling_steps = whole.steps, whole.settling_samples / whole.samples_per_step
    del whole
    # Long enough to time, and too slow to diverge.
    trial = replace(stage, epochs=_MOST_REPEATS + 1, lr=1e-6)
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
        seconds = _median_seconds(lambda: building.encode(encoder, chunk, fit.request.precision))
    return seconds * len(fit.data) / len(chunk), torch.randn(len(fit.data), *features.shape[1:], device=chunk.device)


def _prediction_seconds(fit: PreparedFit, network: Network, pixels: np.ndarray, chunk: np.ndarray) -> float:
    """One view is timed, and the mirrored ones are counted."""
    views = 2 ** (pixels.ndim - 2) if fit.recipe.settings.test_flips else 1
    samples, encoder = as_input(read(pixels, chunk)), network.encoder.eval()
    with torch.no_grad():
        return views * _typical_seconds(lambda: building.encode(encoder, samples, fit.request.precision))


def _typical_seconds(work: Callable[[], object]) -> float:
    work()  # the first call also builds kernels and grows the heap
    return _median_seconds(work)


def _median_seconds(work: Callable[[], object]) -> float:
    times = [_seconds(work)]
    while len(times) < _MOST_REPEATS and sum(times) < _ENOUGH_SECONDS:
        times.append(_seconds(work))
    return statistics.median(times)


def _seconds(work: Callable[[], object]) -> float:
    start = _now()
    work()
    return _now() - start


def _now() -> float:
    if hardware.device().type != "cuda":
        return time.thread_time()
    torch.cuda.synchronize()
    return time.perf_counter()
