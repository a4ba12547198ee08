"""The 3D ResNet of Hara et al. (2018), built for one sample shape so that it holds no weight it cannot use."""

import math
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

_BLOCKS = {10: (1, 1, 1, 1), 18: (2, 2, 2, 2), 34: (3, 4, 6, 3), 50: (3, 4, 6, 3)}
Edges = tuple[int, ...]


class LiveConv(nn.Module):
    """A padded convolution without the taps that only ever meet padding, as most do on the last stage's tiny maps."""

    def __init__(self, inputs: int, outputs: int, kernel: int, stride: Edges, edges: Edges) -> None:
        super().__init__()
        self.stride = stride
        self.edges_out = _strided(edges, stride)
        # Along an axis with one output, only the centre tap and those after it that reach a voxel are live.
        taps = [
            kernel if out > 1 else min(edge, kernel // 2 + 1) for edge, out in zip(edges, self.edges_out, strict=True)
        ]
        self.padding = tuple(kernel // 2 if out > 1 else 0 for out in self.edges_out)
        deviation = math.sqrt(2 / (outputs * kernel**3))  # He's, by the whole kernel's fan-out
        weight = torch.empty(outputs, *taps, inputs).normal_(0, deviation)
        self.weight = nn.Parameter(weight.movedim(-1, 1))

    def forward(self, maps: Tensor) -> Tensor:
        return functional.conv3d(maps, self.weight, None, self.stride, self.padding)


class Block(nn.Module):
    """A basic or a bottleneck residual block."""

    def __init__(self, inputs: int, width: int, stride: int, edges: Edges, bottleneck: bool) -> None:
        super().__init__()
        self.outputs = 4 * width if bottleneck else width
        self.edges_out = _strided(edges, (stride,) * 3)
        basic = [(width, 3, stride), (width, 3, 1)]
        layers = [(width, 1, 1), (width, 3, stride), (self.outputs, 1, 1)] if bottleneck else basic
        self._layers = []
        channels, current = inputs, edges
        for number, (outputs, kernel, step) in enumerate(layers, start=1):
            conv, norm = LiveConv(channels, outputs, kernel, (step,) * 3, current), nn.BatchNorm3d(outputs)
            self.add_module(f"conv{number}", conv)
            self.add_module(f"bn{number}", norm)
            self._layers.append((conv, norm))
            channels, current = outputs, conv.edges_out
        self.downsample: nn.Module = nn.Identity()
        if stride > 1 or inputs != self.outputs:
            shortcut = LiveConv(inputs, self.outputs, 1, (stride,) * 3, edges)
            self.downsample = nn.Sequential(shortcut, nn.BatchNorm3d(self.outputs))

    def forward(self, maps: Tensor) -> Tensor:
        shortcut = self.downsample(maps)
        for conv, norm in self._layers[:-1]:
            maps = norm(conv(maps)).relu_()
        conv, norm = self._layers[-1]
        return norm(conv(maps)).add_(shortcut).relu_()


class ResNet3d(nn.Module):
    """Volumes to pooled features. Weights carry the usual ResNet names."""

    def __init__(self, sample_shape: Edges, depth: int, width: int, stem: Literal["hara", "gentle"] = "hara") -> None:
        super().__init__()
        channels, edges = sample_shape[0], tuple(sample_shape[1:])
        kernel, stride = (7, (1, 2, 2)) if stem == "hara" else (3, (1, 1, 1))
        self.conv1 = LiveConv(channels, width, kernel, stride, edges)
        self.bn1 = nn.BatchNorm3d(width)
        channels, edges = width, _strided(self.conv1.edges_out, (2, 2, 2))
        self._stages = []
        for level, count in enumerate(_BLOCKS[depth]):
            blocks = []
            for index in range(count):
                block = Block(channels, width * 2**level, 2 if level and not index else 1, edges, depth == 50)
                channels, edges = block.outputs, block.edges_out
                blocks.append(block)
            self._stages.append(nn.Sequential(*blocks))
            self.add_module(f"layer{level + 1}", self._stages[-1])
        self.features = channels

    def forward(self, volumes: Tensor) -> Tensor:
        maps = functional.max_pool3d(self.bn1(self.conv1(volumes)), 3, 2, 1).relu()
        for stage in self._stages:
            maps = stage(maps)
        return maps.float().mean(dim=(2, 3, 4))


def _strided(edges: Edges, stride: Edges) -> Edges:
    return tuple((edge - 1) // step + 1 for edge, step in zip(edges, stride, strict=True))
