"""The 3D ResNet of Hara et al. (2018), built for one sample shape so that it holds no weight it cannot use."""

from typing import Literal

from torch import Tensor, nn

from trainables.kernels.convolutions import Edges, LiveConv, StemConv, r_first, r_last, strided
from trainables.kernels.stem_pool import NormThenPool

_BLOCKS = {10: (1, 1, 1, 1), 18: (2, 2, 2, 2), 34: (3, 4, 6, 3), 50: (3, 4, 6, 3)}


class Block(nn.Module):
    """A basic or a bottleneck residual block."""

    def __init__(self, inputs: int, width: int, stride: int, edges: Edges, bottleneck: bool) -> None:
        super().__init__()
        self.outputs = 4 * width if bottleneck else width
        self.edges_out = strided(edges, (stride,) * 3)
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


class Layer(nn.Sequential):
    """One stage of blocks. Its maps come and go in the volume's axis order, which costs no copy."""

    def forward(self, maps: Tensor) -> Tensor:
        return r_first(super().forward(r_last(maps)))


class ResNet3d(nn.Module):
    """Volumes to pooled features. Weights carry the usual ResNet names."""

    def __init__(self, sample_shape: Edges, depth: int, width: int, stem: Literal["hara", "gentle"] = "hara") -> None:
        super().__init__()
        channels, edges = sample_shape[0], tuple(sample_shape[1:])
        kernel, stride = (7, (1, 2, 2)) if stem == "hara" else (3, (1, 1, 1))
        self.conv1 = StemConv(channels, width, kernel, stride, edges)
        self.bn1 = NormThenPool(width)
        channels, edges = width, strided(self.conv1.edges_out, (2, 2, 2))
        self.gradcam_layers = []  # the only modules whose maps are in the volume's axis order
        for level, count in enumerate(_BLOCKS[depth]):
            blocks = []
            for index in range(count):
                block = Block(channels, width * 2**level, 2 if level and not index else 1, edges, depth == 50)
                channels, edges = block.outputs, block.edges_out
                blocks.append(block)
            self.gradcam_layers.append(Layer(*blocks))
            self.add_module(f"layer{level + 1}", self.gradcam_layers[-1])
        self.features = channels

    def forward(self, volumes: Tensor) -> Tensor:
        maps = r_first(self.bn1(self.conv1(volumes)).relu())  # ReLU commutes with the pool
        for stage in self.gradcam_layers:
            maps = stage(maps)
        return maps.float().mean(dim=(2, 3, 4))
