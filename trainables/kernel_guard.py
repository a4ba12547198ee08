"""Steers any network's convolutions around two faults of oneDNN, the library behind PyTorch's CPU kernels.

Both give wrong weight gradients without an error, or corrupt memory:

- In bfloat16, a padded convolution over a map that is hardly larger than its kernel (seen in PyTorch 2.14 on AVX-512).
  The last stage of a 3D ResNet on 32^3 volumes is such a case.
- A strided 1 x 1 convolution over a few channels, stored last (https://github.com/uxlfoundation/oneDNN/issues/6035).
"""

import types
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

_VECTOR_CHANNELS = 16


def guard_convolutions(network: nn.Module) -> None:
    for module in network.modules():
        if isinstance(module, nn.Conv3d) or (isinstance(module, nn.Conv2d) and max(module.stride) > 1):
            module._conv_forward = types.MethodType(_guarded, module)  # type: ignore[method-assign]


def _guarded(conv: Any, maps: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    axes = len(conv.stride)
    if conv.in_channels < _VECTOR_CHANNELS and max(conv.kernel_size) == 1 and conv.padding == (0,) * axes:
        kept = maps[(..., *(slice(None, None, step) for step in conv.stride))]
        return (functional.conv2d if axes == 2 else functional.conv3d)(kept, weight, bias, groups=conv.groups)
    geometry = zip(maps.shape[-axes:], conv.kernel_size, conv.dilation, conv.stride, strict=True)
    if any(kernel > 1 and edge < (kernel - 1) * gap + step for edge, kernel, gap, step in geometry):
        with torch.autocast("cpu", enabled=False):
            return type(conv)._conv_forward(conv, maps.float(), weight, bias)
    return type(conv)._conv_forward(conv, maps, weight, bias)
