"""Runs a recipe on a few synthetic samples, and checks what a study relies on."""

import dataclasses
import json
from dataclasses import replace
from typing import Any, Literal, get_args, get_origin, get_type_hints

import numpy as np
import safetensors.torch
import torch

from trainables.contract.recipe import Stage
from trainables.contract.references import RecipeReference
from trainables.contract.request import Diverged, FitRequest, FitResult, RecipeError, SettingValues
from trainables.devices import hardware, seeds
from trainables.inference import prediction
from trainables.networks.stored_weights import whole_weights
from trainables.recipes import catalogue
from trainables.recipes.user_files import users_traceback
from trainables.training.fit import PreparedFit, run_fit

_SAMPLES_PER_CLASS = 4
_HELD_OUT = 3
_SEED = 1  # not the one that inference builds with, so that unsaved random state shows


def check_recipe(
    recipe: str,
    sample_shape: tuple[int, ...] = (1, 32, 32, 32),
    *,
    settings: SettingValues | None = None,
    classes: int = 2,
) -> list[str]:
    """Return the checks that the recipe passed, or raise RecipeError at the first that it fails.

    `sample_shape` is (channels, R, A, S) for volumes and (channels, height, width) for images.
    """
    if len(sample_shape) not in (3, 4):
        raise RecipeError(f"a sample's shape is (channels, R, A, S) or (channels, height, width), not {sample_shape}")
    reference = RecipeReference.parse(recipe)
    try:
        with seeds.globals_restored():
            if catalogue.is_linear(reference):
                from trainables.linear.contract_check import check_linear_recipe  # with scikit-learn

                pixels = _noise(classes * _SAMPLES_PER_CLASS, tuple(sample_shape))
                return check_linear_recipe(reference, settings or {}, pixels, classes)
            return _Checks(reference, settings or {}, tuple(sample_shape), classes).run()
    except RecipeError:
        raise
    except Diverged as error:
        raise RecipeError(f"{recipe} diverged: {error}") from error
    except Exception as error:
        if hardware.is_out_of_gpu_memory(error):
            raise RecipeError(
                f"{recipe} ran out of GPU memory on samples of {sample_shape}: try a smaller shape, or a free card"
            ) from error
        frames = users_traceback(error, reference.file)
        raise RecipeError(f"{recipe} failed on samples of {sample_shape}:\n{frames}") from error


def _noise(samples: int, sample_shape: tuple[int, ...]) -> np.ndarray:
    noise = np.random.default_rng(0).integers(0, 256, (samples, *sample_shape), dtype=np.uint8)
    return noise if len(sample_shape) == 3 else (noise / 127.5 - 1).astype(np.float16)


class _FirstSaves(dict[str, bytes]):
    """Keeps each name's first snapshot, as if the fit were killed just after it."""

    def load(self, name: str) -> bytes | None:
        return self.get(name)

    def save(self, name: str, content: bytes) -> None:
        self.setdefault(name, content)


class _Checks:
    def __init__(
        self, recipe: RecipeReference, settings: SettingValues, sample_shape: tuple[int, ...], classes: int
    ) -> None:
        labels = np.arange(classes * _SAMPLES_PER_CLASS) % classes
        self.pixels = _noise(len(labels) + _HELD_OUT, sample_shape)
        rows = np.arange(len(self.pixels))
        train, held_out = rows[:-_HELD_OUT], rows[-_HELD_OUT:]
        pretrained = catalogue.pretrained_file(recipe, settings)
        request = FitRequest(
            recipe, settings, 1.0, "float32", _SEED, classes, train, labels, [], [held_out], True, pretrained, "check"
        )
        self.fit = PreparedFit.prepare(request, self.pixels)
        self.stages = [stage for stage in self.fit.stages if isinstance(stage, Stage)]
        self.request = replace(request, budget=2 / max([2, *(stage.epochs for stage in self.stages)]))
        with hardware.determinism_warnings() as unrepeatable:
            self.result = run_fit(self.request, self.pixels)
        self.weights = whole_weights([self.result.weights or b""], filter(None, [pretrained]))
        if unrepeatable:  # else a later check would fail by chance, and blame the recipe's own draws
            raise RecipeError(" ".join([*unrepeatable, "To check the recipe on the CPU, set CUDA_VISIBLE_DEVICES=-1."]))

    def run(self) -> list[str]:
        checks = self.plain_settings, self.trains_head, self.repeats, self.scores_alone, self.reloads
        return [check() for check in (*checks, self.resumes, self.shares_stages)]

    def plain_settings(self) -> str:
        try:
            json.dumps(dataclasses.asdict(self.fit.recipe.settings))
        except TypeError as error:
            raise RecipeError(f"settings must be numbers, text, booleans or lists of them: {error}") from error
        return "its settings can be written in a study file"

    def trains_head(self) -> str:
        start = self.fit.build(0).cpu()
        prefix = "members.0." if self.fit.recipe.settings.ensemble > 1 else ""
        trained = safetensors.torch.load(self.weights)
        parameters = dict(start.head.named_parameters("head")) or dict(start.named_parameters())
        if all(torch.equal(parameter, trained[prefix + name]) for name, parameter in parameters.items()):
            raise RecipeError("no stage trains the layers that make predictions: use batch.logits or add a LinearProbe")
        return "it trains, and predicts one finite probability a class"

    def repeats(self) -> str:
        if not _same(run_fit(self.request, self.pixels), self.result):
            raise RecipeError(
                "two runs of one fit differ: draw only from the global torch, numpy or random generators, "
                "and keep no state outside the network"
            )
        return "a repeat gives the same result"

    def scores_alone(self) -> str:
        alone = np.concatenate([self._predict(rows) for rows in self.request.held_out[0][:, None]])
        if not np.allclose(alone, self._predict(self.request.held_out[0]), rtol=0, atol=1e-6):
            raise RecipeError(
                "a case scores differently alone than in a batch: in eval mode the network must use no batch "
                "statistics and no dropout"
            )
        return "a case scores the same alone as in a batch"

    def reloads(self) -> str:
        if not np.array_equal(self._predict(self.request.held_out[0]), self.result.probabilities):
            raise RecipeError("the saved weights predict differently: keep all state in parameters and buffers")
        return "its saved weights reproduce its predictions"

    def resumes(self) -> str:
        snapshots = _FirstSaves()
        run_fit(self.request, self.pixels, snapshots, snapshot_seconds=0)
        if not _same(run_fit(self.request, self.pixels, snapshots), self.result):
            raise RecipeError("a resumed fit differs: keep what a loss remembers in the network's buffers")
        return "an interrupted fit resumes to the same result"

    def shares_stages(self) -> str:
        names = sorted({name for stage in self.stages for name in stage.independent_of})
        snapshots = _FirstSaves()
        if names:
            run_fit(self.request, self.pixels, snapshots)
        for name in names:
            other = self._with_another(name)
            if other and not _same(run_fit(other, self.pixels, _FirstSaves(snapshots)), run_fit(other, self.pixels)):
                raise RecipeError(f"a stage is said to be independent_of {name!r}, but that setting changes it")
        return "no stage is shared between settings that change it"

    def _with_another(self, name: str) -> FitRequest | None:
        """The request with another valid value of a setting, where its type suggests one."""
        settings = self.fit.recipe.settings
        value, kind = getattr(settings, name), get_type_hints(type(settings))[name]
        others: list[Any] = []
        if get_origin(kind) is Literal:
            others = [choice for choice in get_args(kind) if choice != value]
        elif isinstance(value, int | float):
            others = [not value] if isinstance(value, bool) else [value * 2 or type(value)(1)]
        for other in others:
            try:
                replace(settings, **{name: other})
            except ValueError:
                continue
            return replace(self.request, settings={**self.request.settings, name: other})
        return None

    def _predict(self, rows: np.ndarray) -> np.ndarray:
        request = self.request
        return prediction.predict(
            request.recipe, request.settings, request.classes, self.weights, self.pixels[rows]
        ).probabilities


def _same(one: FitResult, other: FitResult) -> bool:
    return one.weights == other.weights and np.array_equal(one.probabilities, other.probabilities)
