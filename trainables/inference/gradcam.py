"""Grad-CAM (Selvaraju et al., 2017), taken from the same forward pass as the prediction."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from operator import ge
from typing import Any

import torch
from torch import Tensor, nn

MIN_EDGE = 4  # along the sample's longest axis, and in proportion along the others: a smaller map cannot say where


@contextmanager
def hooked(modules: Iterable[nn.Module], hook: Callable[[nn.Module, Any, Any], Any]) -> Iterator[None]:
    with ExitStack() as stack:
        for module in modules:
            stack.enter_context(module.register_forward_hook(hook))
        yield


def find_layer(encoder: nn.Module, sample: Tensor) -> nn.Module | None:
    """The last module whose output is a map at least MIN_EDGE wide, from `encoder.gradcam_layers` if it has that list.

    None if tokens come after every map, as in a transformer.
    """
    maps: list[tuple[nn.Module, torch.Size]] = []
    calls: list[nn.Module] = []
    ends_in_tokens = False

    def note(module: nn.Module, inputs: Any, output: Any) -> None:
        nonlocal ends_in_tokens
        calls.append(module)
        if isinstance(module, nn.Linear) and output.ndim > 2:
            ends_in_tokens = True
        elif isinstance(output, Tensor) and _is_map_of(output, sample):
            ends_in_tokens = False
            maps.append((module, output.shape[2:]))

    with torch.no_grad(), hooked(getattr(encoder, "gradcam_layers", None) or encoder.modules(), note):
        encoder(sample)
    if ends_in_tokens:
        return None
    # A module that runs twice, such as a shared activation, names no single place.
    least = [MIN_EDGE * edge // max(sample.shape[2:]) for edge in sample.shape[2:]]
    maps = [(module, edges) for module, edges in maps if calls.count(module) == 1 and all(map(ge, edges, least))]
    # Prefer a stage's output to the inside of the next block, which sees only one branch.
    nesting = {module: name.count(".") for name, module in encoder.named_modules()}
    last = [module for module, edges in reversed(maps) if edges == maps[-1][1]]
    return min(last, key=nesting.__getitem__, default=None)


def _is_map_of(output: Tensor, sample: Tensor) -> bool:
    if output.ndim != sample.ndim or len(output) != len(sample):
        return False
    shrinkage = [edge / coarse for edge, coarse in zip(sample.shape[2:], output.shape[2:], strict=True)]
    return min(shrinkage) >= 1 and max(shrinkage) <= 2.5 * min(shrinkage)  # else the channels are last


class Tap:
    """A forward hook that starts the graph at its layer, so that nothing before it is recorded or differentiated."""

    maps: Tensor

    def __call__(self, module: nn.Module, inputs: Any, output: Tensor) -> Tensor:
        self.maps = output.detach().requires_grad_()
        return self.maps.clone()  # the next layer may work in place

    def gradcam(self, logits: Tensor, classes: Tensor) -> Tensor:
        score = logits.gather(1, classes[:, None]).sum()
        (gradient,) = torch.autograd.grad(score, self.maps, materialize_grads=True)
        importance = gradient.mean(dim=tuple(range(2, gradient.ndim)), keepdim=True)
        return (importance * self.maps.detach()).sum(dim=1).relu()
