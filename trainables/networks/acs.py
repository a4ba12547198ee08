"""timm's ResNets on volumes, by the axial-coronal-sagittal (ACS) convolutions of Yang et al. (2021)."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from trainables.kernels.kernel_guard import convolve
from trainables.kernels.stem_pool import max_pool_by_planes
from trainables.networks.timm_encoder import TimmEncoder


class AcsConv(nn.Module):
    """A 2D convolution's own weights. A third of its filters slide over the slices across each axis."""

    def __init__(self, flat: nn.Conv2d) -> None:
        super().__init__()
        self.weight = nn.Parameter(flat.weight.detach().contiguous())
        self._stride = [flat.stride[0]] * 3

    def forward(self, maps: Tensor) -> Tensor:
        reach = self.weight.shape[-1] // 2
        if not reach:
            return convolve(maps, self.weight.unsqueeze(2), None, self._stride, [0] * 3)
        thirds = []
        for across, filters in enumerate(self.weight.tensor_split(3)):
            padding = [0 if axis == across else reach for axis in range(3)]
            thirds.append(convolve(maps, filters.unsqueeze(2 + across), None, self._stride, padding))
        return torch.cat(thirds, dim=1)


class _StemPool(nn.Module):
    def forward(self, maps: Tensor) -> Tensor:
        return max_pool_by_planes(maps)


class AcsEncoder(nn.Module):
    """Volumes in [-1, 1] to pooled features. Each channel enters as a grey picture would."""

    scale: Tensor
    shift: Tensor

    def __init__(self, name: str, weights: Path | None, channels: int) -> None:
        """`name` is a plain ResNet's: one with no layers but those that `_lift` knows, and ReLU."""
        super().__init__()
        flat = TimmEncoder(name, weights, 3 * channels)
        self.model: Any = flat.model
        self.features = flat.features
        self.register_buffer("scale", flat.scale.unsqueeze(-1))
        self.register_buffer("shift", flat.shift.unsqueeze(-1))
        _lift(self.model)

    def forward(self, volumes: Tensor) -> Tensor:
        greys = torch.addcmul(self.shift, volumes.unsqueeze(2).expand(-1, -1, 3, -1, -1, -1).flatten(1, 2), self.scale)
        maps = self.model.forward_features(greys.contiguous(memory_format=torch.channels_last_3d))
        return maps.float().mean(dim=(2, 3, 4))


def _lift(module: nn.Module) -> None:
    for name, child in module.named_children():
        if isinstance(child, nn.Conv2d):
            setattr(module, name, AcsConv(child))
        elif isinstance(child, nn.BatchNorm2d):
            norm = nn.BatchNorm3d(child.num_features, child.eps)
            norm.load_state_dict(child.state_dict())
            setattr(module, name, norm)
        elif isinstance(child, nn.MaxPool2d):
            setattr(module, name, _StemPool())
        else:
            _lift(child)
