"""Convolutions for small volumes, each equal to a plain padded `Conv3d`.

Weights keep the volume's axis order, (R, A, S). Maps are channels-last in the order (A, S, R): R is the longest axis
after the stem, and the kernels are fastest along the innermost one.
"""

import math
from functools import cache

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from trainables.kernels.kernel_guard import convolve

Edges = tuple[int, ...]

_FOURIER_LENGTHS = range(12, 129)  # shorter gains nothing, and on longer the transform costs what it saves
_NARROW = 8  # channels. A product over so few is slow enough to pay for gathering a row of them


def strided(edges: Edges, stride: Edges) -> Edges:
    return tuple((edge - 1) // step + 1 for edge, step in zip(edges, stride, strict=True))


def r_last(maps: Tensor) -> Tensor:
    return maps.permute(0, 1, 3, 4, 2)


def r_first(maps: Tensor) -> Tensor:
    return maps.permute(0, 1, 4, 2, 3)


class LiveConv(nn.Module):
    """Holds no tap that only ever meets padding, as most do on the last stage's tiny maps."""

    def __init__(self, inputs: int, outputs: int, kernel: int, stride: Edges, edges: Edges) -> None:
        super().__init__()
        self.edges_out = strided(edges, stride)
        # Along an axis with one output, only the centre tap and those after it that reach a voxel are live.
        r, a, s = (kernel if n > 1 else min(e, kernel // 2 + 1) for e, n in zip(edges, self.edges_out, strict=True))
        deviation = math.sqrt(2 / (outputs * kernel**3))  # He's, by the whole kernel's fan-out
        self.weight = nn.Parameter(torch.empty(outputs, a, s, r, inputs).normal_(0, deviation).permute(0, 4, 3, 1, 2))
        self._stride = [stride[axis] for axis in (1, 2, 0)]
        self._padding = [kernel // 2 if self.edges_out[axis] > 1 else 0 for axis in (1, 2, 0)]
        self._pointwise = kernel == 1
        self._two_deep = kernel == 3 and stride == (1, 1, 1) and edges[1] == 2

    def forward(self, maps: Tensor) -> Tensor:
        if self._pointwise:
            a, s, r = self._stride
            kept = maps.movedim(1, -1)[:, ::a, ::s, ::r].contiguous()
            return functional.linear(kept, self.weight.flatten(1)).movedim(-1, 1)
        if self._two_deep:
            return self._as_2d(maps)
        return convolve(maps, r_last(self.weight), None, self._stride, self._padding)

    def _as_2d(self, maps: Tensor) -> Tensor:
        """Two slices as channels of one. That skips the third of the taps that would meet padding."""
        weight = self.weight.to(maps.dtype).permute(0, 4, 2, 3, 1)
        weight = torch.cat([weight[:, :, :, 1:], weight[:, :, :, :2]]).flatten(3)
        slices = maps.permute(0, 3, 4, 2, 1).contiguous().flatten(3)
        output = functional.conv2d(slices.movedim(-1, 1), weight.movedim(-1, 1), None, 1, self._padding[1:])
        return output.unflatten(1, (2, -1)).transpose(1, 2).contiguous(memory_format=torch.channels_last_3d)


class StemConv(LiveConv):
    """The first convolution: volumes in (R, A, S) order, maps out. Its stride along R is 1."""

    def forward(self, volumes: Tensor) -> Tensor:
        device = volumes.device.type
        if torch.is_autocast_enabled(device):
            return self._in_pairs(volumes.to(torch.get_autocast_dtype(device)))
        if device == "cpu" and self.weight.shape[2] == 7 and volumes.shape[2] in _FOURIER_LENGTHS:
            return self._by_frequency(volumes)
        maps = convolve(r_last(volumes), r_last(self.weight), None, self._stride, self._padding)
        return maps.contiguous(memory_format=torch.channels_last_3d)

    def _by_frequency(self, volumes: Tensor) -> Tensor:
        """Along R the convolution is a product of spectra: a 2D convolution a frequency, in under half the work."""
        (count, _, length, *plane), (outputs, inputs, taps, *window) = volumes.shape, self.weight.shape
        analysis, of_taps, synthesis = (torch.from_numpy(one).to(volumes.dtype) for one in _fourier(length, taps))
        spectra = (analysis @ volumes.flatten(3)).permute(0, 3, 2, 1).contiguous().view(count, *plane, -1)
        weight = torch.einsum("fpqt,oitas->fpoqias", of_taps, self.weight).reshape(-1, 2 * inputs, *window)
        maps = convolve(spectra.movedim(-1, 1), weight, None, self._stride[:2], self._padding[:2], groups=len(of_taps))
        maps = maps.movedim(1, -1).unflatten(3, (-1, outputs))
        if outputs > _NARROW:
            return (synthesis @ maps).movedim(-1, 1)
        rows = (synthesis @ maps.transpose(2, 3).flatten(3)).unflatten(3, (-1, outputs))
        return rows.transpose(2, 3).contiguous().movedim(-1, 1)

    def _in_pairs(self, volumes: Tensor) -> Tensor:
        """One input channel wastes the vector units, so the taps along R become channels.

        Two neighbouring outputs read a window one voxel longer than the kernel, and are computed as one.
        """
        length, kernel = volumes.shape[2], self.weight.shape[2]
        # A product with zeros and ones is exact, and several times faster than copying such short runs.
        identity = torch.eye(length, dtype=volumes.dtype, device=volumes.device)
        picks = functional.pad(identity, [kernel // 2, kernel // 2 + length % 2]).unfold(1, kernel + 1, 2)
        windows = (volumes.flatten(3).mT @ picks.flatten(1)).view(*r_last(volumes).shape[:4], *picks.shape[1:])
        windows = windows.movedim(1, 4).flatten(4)
        weight = r_last(self.weight)
        pair = torch.cat([functional.pad(weight, [0, 1]), functional.pad(weight, [1, 0])])
        pair = pair.movedim(1, 3).flatten(3).unsqueeze(3)
        maps = convolve(windows.movedim(-1, 1), pair.movedim(-1, 1), None, self._stride, [*self._padding[:2], 0])
        maps = maps.movedim(1, -1).unflatten(4, (2, -1)).flatten(3, 4).movedim(-1, 1)
        return maps[..., :length].contiguous(memory_format=torch.channels_last_3d) if length % 2 else maps


@cache
def _fourier(length: int, taps: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Real matrices: voxels to a spectrum's two parts, taps to a 2 x 2 product a frequency, and a spectrum back."""
    period = length + taps // 2  # so that what wraps around is padding
    spectra = np.fft.rfft(np.eye(period), axis=0)
    analysis = np.stack([spectra.real, spectra.imag], axis=1)[..., :length].reshape(-1, length)
    turned = spectra[:, np.arange(taps) - taps // 2].conj()
    of_taps = np.moveaxis(np.array([[turned.real, -turned.imag], [turned.imag, turned.real]]), 2, 0)
    synthesis = np.fft.irfft(np.kron(np.eye(len(spectra)), [1, 1j]), period, axis=0)[:length]
    return analysis, of_taps, synthesis
