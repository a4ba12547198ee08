"""A frozen encoder's features: one path for a study's cache and for a saved model."""

import json

import numpy as np
import torch
from torch import Tensor, nn

from trainables.contract.linear import Encoded
from trainables.contract.recipe import Task
from trainables.contract.references import RecipeReference, WeightsFile
from trainables.contract.request import RecipeError, SettingValues
from trainables.devices import hardware, seeds
from trainables.kernels.determinism import repeatable
from trainables.kernels.kernel_guard import guard_convolutions
from trainables.networks.inputs import as_input, read
from trainables.recipes import catalogue

KEPT_ENCODERS = 3  # a worker may be sent several methods' samples by turns
LARGEST_HALF = float(np.finfo(np.float16).max)

_built: dict[str, nn.Module] = {}


def encode(
    recipe: RecipeReference,
    settings: SettingValues,
    pretrained: WeightsFile | None,
    pixels: np.ndarray,
    rows: np.ndarray,
) -> dict[str, np.ndarray]:
    """`features` (float32) of one or more rows and, where the encoder gives them, `places` (float16).

    Each sample passes alone and in float32, so nothing about it can depend on the others.
    """
    encoder = _kept_encoder(recipe, settings, pretrained, pixels.shape[1:])
    with seeds.globals_restored(), repeatable(hardware.device()), torch.no_grad():
        encoded = [_encode_one(encoder, as_input(read(pixels, np.array([row])))) for row in rows]
    return {name: np.concatenate([one[name] for one in encoded]) for name in encoded[0]}


def frozen_encoder(
    recipe: RecipeReference, settings: SettingValues, pretrained: WeightsFile | None, sample_shape: tuple[int, ...]
) -> nn.Module:
    """A new one, on the CPU. Whatever in it is random is the same in every study."""
    loaded = catalogue.load_linear_recipe(recipe, settings)
    loaded.settings.check_data(tuple(sample_shape))
    if pretrained is None and not loaded.settings.weights_source().is_random:
        raise RecipeError("the settings ask for pretrained weights, but none were given")
    with seeds.globals_restored():
        seeds.seed_globals("frozen encoder")
        # No classes: features are shared by studies that label the samples differently.
        encoder = loaded.encoder(Task(0, tuple(sample_shape), pretrained.path if pretrained else None))
    if not isinstance(encoder, nn.Module):
        raise RecipeError(f"a recipe's encoder must be a torch.nn.Module, not {type(encoder).__name__}")
    guard_convolutions(encoder)
    return encoder.eval().requires_grad_(False)


def _kept_encoder(
    recipe: RecipeReference, settings: SettingValues, pretrained: WeightsFile | None, sample_shape: tuple[int, ...]
) -> nn.Module:
    deciding = catalogue.linear_settings(recipe, settings).encoder_settings() or {}
    identity = [str(recipe), catalogue.recipe_version(recipe), dict(deciding), pretrained and pretrained.digest]
    key = json.dumps([*identity, sample_shape, hardware.device()], sort_keys=True, default=str)
    if key not in _built:
        if len(_built) == KEPT_ENCODERS:
            del _built[next(iter(_built))]
        _built[key] = frozen_encoder(recipe, settings, pretrained, sample_shape).to(hardware.device())
    return _built[key]


def _encode_one(encoder: nn.Module, sample: Tensor) -> dict[str, np.ndarray]:
    seeds.seed_globals("encode")
    output = encoder(sample)
    features, places = output if isinstance(output, Encoded) else (output, None)
    if not isinstance(features, Tensor) or features.ndim != 2 or len(features) != 1:
        found = f"shape {tuple(features.shape)}" if isinstance(features, Tensor) else f"a {type(features).__name__}"
        raise RecipeError(f"the encoder returned {found} for one sample: it must return (samples, features)")
    if not features.isfinite().all():
        raise RecipeError("the encoder returned features that are not finite")
    # Copies, as a view would keep the encoder's whole output alive.
    arrays = {"features": features.float().cpu().numpy().copy()}
    if places is not None:
        arrays["places"] = places.float().clamp(-LARGEST_HALF, LARGEST_HALF).half().cpu().numpy()
    return arrays
