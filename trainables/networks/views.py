"""The RGB pictures through which a 2D network sees a sample: an image's own, or slabs of a volume."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor
from torch.nn import functional

THINNEST = 1 / 3  # a plane whose short edge is a smaller share of its long one shows too little to be worth a pass


@dataclass(frozen=True)
class Views:
    """A stack of pictures of one plane. Each colour of a volume's picture is the mean of one slab."""

    edges: tuple[int, int]  # of the plane, in the sample
    across: int | None = None  # the axis of a volume along which they are stacked
    count: int = 1

    @classmethod
    def of(cls, edges: tuple[int, ...], slices: int) -> list[Self]:
        """`slices` pictures across each axis of a volume; a thin one gets those of all three across its thin axis."""
        if len(edges) == 2:
            return [cls((edges[0], edges[1]))]
        planes = {0: (edges[1], edges[2]), 1: (edges[0], edges[2]), 2: (edges[0], edges[1])}
        squareness = {axis: min(plane) / max(plane) for axis, plane in planes.items()}
        axes = [axis for axis in planes if squareness[axis] >= min(THINNEST, max(squareness.values()))]
        return [cls(planes[axis], axis, min(3 * slices // len(axes), edges[axis])) for axis in axes]

    def pictures(self, samples: Tensor) -> Tensor:
        """(samples, files, count, 3, *edges)"""
        if self.across is None:
            return samples.unflatten(1, (-1, 1, 3))
        slabs = functional.adaptive_avg_pool3d(samples.movedim(2 + self.across, 2), (3 * self.count, *self.edges))
        return slabs.unflatten(2, (self.count, 3))

    def in_sample(self, maps: Tensor, edge: int) -> Tensor:
        """From (n, m, count, height, width) to (n, m, edge, ...), which spans the sample in its own axes."""
        if self.across is None:
            return _resampled(maps[:, :, 0], edge)
        return _resampled(maps.movedim(2, 2 + self.across), edge)


def _resampled(maps: Tensor, edge: int) -> Tensor:
    """Linear interpolation along one axis at a time, as PyTorch averages where it shrinks only in two."""
    for axis in range(2, maps.ndim):
        cells = torch.eye(maps.shape[axis]).to(maps)[None, None]
        shares = functional.interpolate(cells, (maps.shape[axis], edge), mode="bilinear", antialias=True)[0, 0]
        maps = (maps.movedim(axis, -1) @ shares).movedim(-1, axis)
    return maps
