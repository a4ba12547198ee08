"""Steers any network's convolutions around three faults of oneDNN, the library behind PyTorch's CPU kernels.

Each gives wrong numbers without an error, or corrupts memory:

- A padded convolution over a map that is hardly larger than its kernel (seen in PyTorch 2.14 on AVX-512).
  The last stage of a 3D ResNet on 32^3 volumes is such a case, in bfloat16.
- A strided 1 x 1 convolution over a few channels, stored last (https://github.com/uxlfoundation/oneDNN/issues/6035).
- A stride along a last axis that has a single output (seen in PyTorch 2.14 on AMX, in bfloat16).

It also avoids one slow kernel, which would make EfficientNet slower in bfloat16 than in float32.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

_VECTOR_CHANNELS = 16


def guard_convolutions(network: nn.Module) -> None:
    for module in network.modules():
        if getattr(type(module), "_conv_forward", None) in (nn.Conv2d._conv_forward, nn.Conv3d._conv_forward):
            module._conv_forward = partial(_guarded, module)  # type: ignore[assignment]


def convolve(
    maps: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int] = (1, 1, 1),
    groups: int = 1,
) -> Tensor:
    """`conv2d` or `conv3d`, by a route that is sound for these shapes."""
    axes, kernel = len(stride), weight.shape[2:]
    if weight.shape[1] < _VECTOR_CHANNELS and max(kernel) == 1 and not any(padding):
        kept = [slice(None)] * (maps.ndim - axes) + [slice(None, None, step) for step in stride]
        maps, stride = maps[tuple(kept)], (1,) * axes
    reach = (kernel[-1] - 1) * dilation[axes - 1] + 1
    if stride[-1] > 1 and maps.shape[-1] + 2 * padding[-1] < reach + stride[-1]:
        maps = functional.pad(maps, [padding[-1], reach - padding[-1] - maps.shape[-1]])
        stride, padding = (*stride[:-1], 1), (*padding[:-1], 0)
    geometry = zip(maps.shape[-axes:], kernel, dilation, stride, padding, strict=False)
    if any(pad and edge < (taps - 1) * gap + step for edge, taps, gap, step, pad in geometry):
        maps, padding = functional.pad(maps, [pad for pad in reversed(padding) for _side in range(2)]), (0,) * axes
    plain = functional.conv2d if axes == 2 else functional.conv3d
    return plain(maps, weight, bias, stride, padding, dilation[:axes], groups)


def _guarded(conv: Any, maps: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    before, after = (conv._reversed_padding_repeated_twice[side::2][::-1] for side in (0, 1))
    if conv.padding_mode != "zeros" or before != after:  # PyTorch pads these itself
        return type(conv)._conv_forward(conv, maps, weight, bias)
    geometry = conv.stride, before, conv.dilation, conv.groups
    # In bfloat16, a depthwise convolution has a fast gradient only at a kernel of 3 and a stride of 1.
    slow = conv.groups == conv.in_channels > 1 and (max(conv.kernel_size) > 3 or max(conv.stride) > 1)
    if slow and torch.is_grad_enabled() and torch.is_autocast_enabled("cpu"):
        with torch.autocast("cpu", enabled=False):
            return convolve(maps.to(weight.dtype), weight, bias, *geometry).to(torch.get_autocast_dtype("cpu"))
    return convolve(maps, weight, bias, *geometry)
