"""Builds a recipe's networks, checks what they return, and turns their weights into bytes and back."""

import math
from collections.abc import Mapping, Sequence

import safetensors.torch
import torch
from torch import Tensor, nn

from trainables.contract.recipe import Network, Recipe, Task
from trainables.contract.references import WeightsFile
from trainables.contract.request import RecipeError
from trainables.devices import hardware, seeds
from trainables.devices.description import Precision
from trainables.kernels.kernel_guard import guard_convolutions
from trainables.networks.stored_weights import states_of_models, without_pretrained

_HALVED_FROM = 2**18  # values. Tensors so large are nearly all of a large network's bytes
_HALVING_TOLERANCE = 1e-3  # of a tensor's length. Within float16's range, rounding stays under half of that


def build(recipe: Recipe, task: Task, seed: int, member: int) -> Network:
    seeds.seed_globals(seed, member, "network")
    module = recipe.network(task)
    if not isinstance(module, nn.Module):
        raise RecipeError(f"a recipe's network must be a torch.nn.Module, not {type(module).__name__}")
    network = module if isinstance(module, Network) else Network(module, nn.Identity())
    if hardware.device().type == "cpu":
        guard_convolutions(network)
    return network.to(hardware.device())


def encode(encoder: nn.Module, samples: Tensor, precision: Precision) -> Tensor:
    """Only the encoder runs in reduced precision; heads and losses get float32."""
    with hardware.autocast(precision):
        features = encoder(samples)
    if not isinstance(features, Tensor):
        raise RecipeError(f"the network must return one tensor, not a {type(features).__name__}")
    return features.float()


def classify(network: Network, features: Tensor, classes: int) -> Tensor:
    logits = network.head(features)
    if logits.shape != (len(features), classes):
        raise RecipeError(
            f"the network returned shape {tuple(logits.shape)} for {len(features)} samples of {classes} classes: "
            "it must return one logit a class"
        )
    return logits


def chunk_size(sample_shape: Sequence[int]) -> int:
    """How many samples to pass at once where no gradient is kept. A CPU is fastest on what stays in its cache."""
    values, most = (2**19, 16) if hardware.device().type == "cpu" else (2**23, 64)
    return max(1, min(most, values // math.prod(sample_shape)))


def plain_tensors(state: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Copies that safetensors accepts: on the CPU, contiguous, and sharing no memory."""
    return {name: t.detach().to("cpu", memory_format=torch.contiguous_format, copy=True) for name, t in state.items()}


@torch.no_grad()
def round_large_weights(network: Network, pretrained: WeightsFile | None) -> None:
    """To values that float16 holds, which `save_weights` stores in half the bytes. Pretrained ones stay as they are."""
    large = {name: weight for name, weight in network.named_parameters() if _is_large(weight)}
    for name, weight in without_pretrained(plain_tensors(large), pretrained).items():
        rounded = weight.half().float()
        if name in large and (rounded - weight).norm() <= _HALVING_TOLERANCE * weight.norm():
            large[name].copy_(rounded)


def save_weights(members: Sequence[Network], pretrained: WeightsFile | None = None) -> bytes:
    """Exactly, without the tensors that are still those of `pretrained`."""
    state = without_pretrained(plain_tensors(_as_one(members).state_dict()), pretrained)
    halves = {name: one.half() for name, one in state.items() if _is_large(one) and one.equal(one.half().float())}
    return safetensors.torch.save(state | halves)


def load_models(recipe: Recipe, task: Task, weights: bytes) -> list[list[Network]]:
    """From whole weights: each model of an average, as the networks of its `ensemble`."""
    try:
        states = states_of_models(safetensors.torch.load(weights))
    except (safetensors.SafetensorError, ValueError) as error:
        raise _unusable(error) from error
    models = [[build(recipe, task, 0, member) for member in range(recipe.settings.ensemble)] for _ in states]
    try:
        for members, state in zip(models, states, strict=True):
            _as_one(members).load_state_dict(state)
    except RuntimeError as error:
        raise _unusable(error) from error
    return models


def _is_large(tensor: Tensor) -> bool:
    return tensor.dtype == torch.float32 and tensor.numel() >= _HALVED_FROM


def _unusable(error: Exception) -> RecipeError:
    return RecipeError(f"the saved weights are damaged, or not this recipe's: {str(error)[:300]}")


def _as_one(members: Sequence[Network]) -> nn.Module:
    return members[0] if len(members) == 1 else nn.ModuleDict({"members": nn.ModuleList(members)})
