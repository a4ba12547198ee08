"""Cheaper passes through an encoder that no longer trains."""

import copy
import hashlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from trainables.devices import hardware

_CONVOLUTIONS = (nn.Conv2d, nn.Conv3d)
_NORMS = (nn.BatchNorm2d, nn.BatchNorm3d)
_FOLDING_TOLERANCE = 1e-4  # of the largest feature
_REMEMBERED_BYTES = 2**28

_remembered: dict[bytes, Tensor] = {}  # oldest first


@torch.no_grad()
def folded(encoder: nn.Module, sample_shape: Sequence[int]) -> nn.Module:
    """A copy in which each batch normalisation is part of the convolution before it, or else the encoder itself.

    A convolution's output may have another reader, and a copy's hooks may still write to the original. Only the result
    can show either, on a sample that the original had not met when it was copied.
    """
    if not any(isinstance(module, _NORMS) for module in encoder.modules()):
        return encoder
    noise = torch.rand(2, 1, *sample_shape, generator=torch.Generator().manual_seed(0)).to(hardware.device()) * 2 - 1
    if not (pairs := _convolutions_then_norms(encoder.eval(), noise[0])):
        return encoder
    try:
        replaced: dict[int, nn.Module] = {}
        for convolution, norm in pairs.items():
            replaced[id(convolution)] = fuse_conv_bn_eval(convolution, norm)
            replaced[id(norm)] = getattr(norm, "act", nn.Identity())  # timm's hold their activation
        faster = copy.deepcopy(encoder, replaced)
        found, expected = faster(noise[1].clone()), encoder(noise[1])
        return faster if (found - expected).abs().max() <= _FOLDING_TOLERANCE * expected.abs().max() else encoder
    except Exception as error:  # a user's encoder may hold anything, and need not allow a copy
        if isinstance(error, MemoryError) or hardware.is_out_of_gpu_memory(error):
            raise  # the last bits of a result must not depend on the memory that was free
        return encoder


def _convolutions_then_norms(encoder: nn.Module, sample: Tensor) -> dict[nn.Conv2d, nn.BatchNorm2d]:
    """The pairs that one pass meets."""
    pairs: dict[Any, Any] = {}
    latest: list[Any] = []  # a convolution, and its output

    def note(module: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        if isinstance(module, _CONVOLUTIONS):
            latest[:] = module, output
        elif latest and inputs[0] is latest[1] and module.running_mean is not None:
            pairs[latest[0]] = module

    with ExitStack() as hooks:
        for module in encoder.modules():
            if isinstance(module, _CONVOLUTIONS + _NORMS):
                hooks.enter_context(module.register_forward_hook(note))
        encoder(sample)
    return pairs


class Remembering(nn.Module):
    """An encoder that reads each sample once in a process, however many fits have the same weights.

    Samples pass alone, so that what is remembered does not depend on which fit came first.
    """

    def __init__(self, encoder: nn.Module, code: str) -> None:
        """`code` names all that decides the encoder's output, besides its weights."""
        super().__init__()
        self.encoder = encoder
        self._identity = hashlib.sha256(code.encode())
        for tensor in encoder.state_dict().values():
            self._identity.update(_content(tensor))

    def forward(self, samples: Tensor) -> Tensor:
        return torch.cat([self._features(sample) for sample in samples.split(1)])

    def _features(self, sample: Tensor) -> Tensor:
        identity = self._identity.copy()
        identity.update(repr((sample.shape, sample.device, torch.is_autocast_enabled(sample.device.type))).encode())
        identity.update(_content(sample))
        if (key := identity.digest()) not in _remembered:
            features = self.encoder(sample).clone()
            while _remembered and len(_remembered) * features.nbytes > _REMEMBERED_BYTES:
                del _remembered[next(iter(_remembered))]
            _remembered[key] = features
        return _remembered[key]


@contextmanager
def with_encoder(network: nn.Module, encoder: nn.Module) -> Iterator[None]:
    own, network.encoder = network.encoder, encoder
    try:
        yield
    finally:
        network.encoder = own


def _content(tensor: Tensor) -> memoryview:
    return tensor.cpu().contiguous().view(-1).view(torch.uint8).numpy().data
