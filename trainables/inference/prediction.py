"""Predictions, embeddings and Grad-CAM maps: one path for a fit's held-out rows and for a saved model."""

import itertools
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from trainables.contract.recipe import Network, Task
from trainables.contract.references import RecipeReference
from trainables.contract.request import Diverged, FitResult, RecipeError, SettingValues
from trainables.devices import hardware, seeds
from trainables.devices.description import Precision
from trainables.inference.gradcam import Tap, find_layer, hooked
from trainables.kernels.determinism import repeatable
from trainables.networks import building
from trainables.networks.inputs import as_input, read
from trainables.recipes import catalogue

BATCH_TOLERANCE = 1e-3  # of a probability; far above rounding
LEAST_LOG = -600.0  # float64 ends near e**-745


def predict(
    recipe: RecipeReference,
    settings: SettingValues,
    classes: int,
    weights: bytes,
    pixels: np.ndarray,
    *,
    gradcam: bool = False,
) -> FitResult:
    """Predict prepared samples from a fit's whole weights, as that fit predicted its held-out rows."""
    with seeds.globals_restored(), repeatable(hardware.device()):
        model, rows = NetworkModel(recipe, settings, classes, weights, pixels.shape[1:]), np.arange(len(pixels))
        return predict_groups(
            model.models, pixels, [rows], classes=classes, flips=model.flips, precision=None, gradcam=gradcam
        )


class NetworkModel(nn.Module):
    """A fit's whole weights as one module, in eval mode. Its logits' softmax is what `predict` gives."""

    def __init__(
        self, recipe: RecipeReference, settings: SettingValues, classes: int, weights: bytes, shape: Sequence[int]
    ) -> None:
        super().__init__()
        loaded = catalogue.load_recipe(recipe, settings)
        loaded.settings.check_data(tuple(shape))
        with seeds.globals_restored():
            models = building.load_models(loaded, Task(classes, tuple(shape)), weights)
        self.networks = nn.ModuleList(network for members in models for network in members)
        self.flips: bool = loaded.settings.test_flips
        self._ensemble: int = loaded.settings.ensemble
        self.eval()

    @property
    def models(self) -> list[tuple[Any, ...]]:
        networks = tuple(self.networks)
        return [networks[start : start + self._ensemble] for start in range(0, len(networks), self._ensemble)]

    def forward(self, samples: Tensor) -> Tensor:
        views = [samples, *(samples.flip(axes) for axes in _mirrorings(samples, self.flips))]
        votes = [[network(view) for view in views for network in members] for members in self.models]
        logs = torch.stack([torch.stack(own).log_softmax(dim=2).logsumexp(dim=0) for own in votes])
        return logs.mean(dim=0).log_softmax(dim=1)


def predict_groups(
    models: Sequence[Sequence[Network]],
    pixels: np.ndarray,
    groups: Sequence[np.ndarray],
    *,
    classes: int,
    flips: bool,
    precision: Precision | None,
    gradcam: bool,
) -> FitResult:
    """Predict each group on its own. With no `precision`, give final predictions: float32, with embeddings.

    A model's networks and flips are averaged as probabilities. Several models are averaged in log-odds, which keeps
    the scale on which single models' threshold and calibration were fitted.
    """
    size = building.chunk_size(pixels.shape[1:])
    chunks = [np.asarray(rows[start : start + size]) for rows in groups for start in range(0, len(rows), size)]
    if not chunks:
        return FitResult(np.zeros((0, classes)), [])
    blank = torch.zeros_like(as_input(read(pixels, chunks[0][:1])))
    predictors = [
        [_Predictor(member, classes, precision or "float32", blank if gradcam else None) for member in members]
        for members in models
    ]
    outputs = []
    for rows in chunks:
        # Kernels are chosen by batch size, so final predictions always use one size: a case then scores the same
        # alone as among others.
        samples = as_input(read(pixels, rows if precision else np.resize(rows, size)))
        seeds.seed_globals("predict")
        outputs.append([output[: len(rows)].cpu() for output in _predict_chunk(predictors, samples, flips)])
    votes, embeddings, *maps = (torch.cat(parts) for parts in zip(*outputs, strict=True))
    probabilities = _mean_probabilities(votes)
    if not probabilities.isfinite().all():
        raise Diverged("the predictions are not finite")
    if precision is None and len(chunks[0]) > 1:
        _require_independence(predictors[0][0], as_input(read(pixels, np.full(size, chunks[0][0]))), votes[0, 0, 0])
    return FitResult(
        probabilities.numpy(),
        [],
        embeddings=None if precision else embeddings.clamp(-65504, 65504).half().numpy(),
        gradcam=_scaled_to_peak(maps[0]).half().numpy() if maps else None,
    )


def _require_independence(predictor: "_Predictor", copies: Tensor, in_batch: Tensor) -> None:
    """Neighbours in a batch often share a patient or a class, so a network that looked at them would leak labels."""
    seeds.seed_globals("predict")
    alone = predictor.logits_and_embedding(copies, tapped=False)[0][0].cpu()
    if (alone.softmax(dim=0) - in_batch.softmax(dim=0)).abs().max() > BATCH_TOLERANCE:
        raise RecipeError(
            "a case scores differently alone than in a batch: in eval mode the network must use no batch statistics"
        )


class _Predictor:
    """One trained network, with the hooks that read its embedding and its Grad-CAM map."""

    def __init__(self, network: Network, classes: int, precision: Precision, blank: Tensor | None) -> None:
        self._network = network.eval().requires_grad_(False)
        self._classes, self._precision = classes, precision
        self._layer = None if blank is None else find_layer(network.encoder, blank)
        self.tap = Tap() if self._layer is not None else None
        # A plain module has no head of its own, so its embedding is what its last linear layer reads.
        plain = isinstance(network.head, nn.Identity)
        self._linear = [module for module in network.modules() if plain and isinstance(module, nn.Linear)]

    def logits_and_embedding(self, samples: Tensor, *, tapped: bool) -> tuple[Tensor, Tensor]:
        seen: list[Tensor] = []
        with ExitStack() as stack:
            stack.enter_context(hooked(self._linear, lambda module, inputs, output: seen.append(inputs[0])))
            stack.enter_context(torch.set_grad_enabled(tapped and self.tap is not None))
            if tapped and self.tap is not None and self._layer is not None:
                stack.enter_context(hooked([self._layer], self.tap))
            features = building.encode(self._network.encoder, samples, self._precision)
            logits = building.classify(self._network, features, self._classes)
        embedding = seen[-1] if seen and seen[-1].ndim == 2 else features
        return logits, embedding.detach().float().flatten(1)


def _predict_chunk(models: Sequence[Sequence[_Predictor]], samples: Tensor, flips: bool) -> list[Tensor]:
    """Logits of (samples, models, votes, classes), embeddings and, where there is a layer for them, Grad-CAM maps."""
    predictors = [predictor for members in models for predictor in members]
    logits, embeddings = zip(
        *(predictor.logits_and_embedding(samples, tapped=True) for predictor in predictors), strict=True
    )
    votes = [member.detach() for member in logits]
    for flipped in _mirrorings(samples, flips):
        mirrored = samples.flip(flipped)
        votes += [predictor.logits_and_embedding(mirrored, tapped=False)[0] for predictor in predictors]
    stacked = torch.stack(votes, dim=1).unflatten(1, (-1, len(models), len(models[0]))).transpose(1, 2).flatten(2, 3)
    predicted = stacked.log_softmax(dim=3).logsumexp(dim=2).sum(dim=1).argmax(dim=1)
    with torch.enable_grad():
        maps = [p.tap.gradcam(member, predicted) for p, member in zip(predictors, logits, strict=True) if p.tap]
    return [stacked, torch.cat(embeddings, dim=1), *([sum(maps[1:], maps[0])] if maps else [])]


def _mirrorings(samples: Tensor, flips: bool) -> list[tuple[int, ...]]:
    axes = range(2, samples.ndim) if flips else ()
    return [chosen for count in range(len(axes)) for chosen in itertools.combinations(axes, count + 1)]


def _mean_probabilities(votes: Tensor) -> Tensor:
    """In float64, and never 0: where one class's rounds to 1, the others' still say which sample is the surer."""
    logs = votes.double().log_softmax(dim=3)
    beyond = (LEAST_LOG - logs).clamp(min=0)
    of_models = (logs.clamp(min=LEAST_LOG) - beyond.log1p()).exp().mean(dim=2)
    return of_models[:, 0] if of_models.shape[1] == 1 else of_models.log().mean(dim=1).softmax(dim=1)


def _scaled_to_peak(maps: Tensor) -> Tensor:
    """Raw values are often below what float16 holds."""
    return maps / maps.amax(dim=tuple(range(1, maps.ndim)), keepdim=True).clamp(min=1e-30)
