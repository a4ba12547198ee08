"""Random changes to a whole batch at once, by one path for images and volumes. Each sample gets its own draw."""

import itertools
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from trainables.contract.settings import Symmetries
from trainables.devices.hardware import send


@dataclass(frozen=True, kw_only=True)
class Augmentation:
    degrees: float = 0.0  # rotation in each plane, either way
    zoom: float = 0.0  # as a share, in or out
    shift: float = 0.0  # as a share of the edge, either way
    mirror: bool = False  # flip the first axis (a volume's left and right) of half the samples
    symmetries: Symmetries = "none"  # flips of every axis; with "all", swaps of axes that are alike too
    sharpen: float = 0.0  # 1 ranges from a 3-wide box blur to the matching unsharp mask
    noise: float = 0.0  # the largest standard deviation of Gaussian noise
    proportions: tuple[float, ...] = ()  # a voxel's edges, where they differ. Training fills them in
    edges: tuple[int, ...] = ()  # resize to these first, for a network that would do so anyway: the rest costs less

    def __call__(self, samples: Tensor, rng: np.random.Generator) -> Tensor:
        lengths = np.multiply(samples.shape[2:], self.proportions or 1)
        if self.edges:
            samples = resize(samples, self.edges)
        count, _, *edges = samples.shape
        if self.degrees or self.zoom or self.shift:
            samples = warp(samples, self._draw_affine(count, lengths, rng))
        if self.mirror or self.symmetries != "none":
            samples = reorient(samples, *self._draw_orientation(count, list(zip(edges, lengths, strict=True)), rng))
        if self.sharpen:
            amount = _per_sample(rng.uniform(-self.sharpen, self.sharpen, count), samples)
            samples = torch.lerp(samples, box_blur(samples), amount).clamp_(-1, 1)
        if self.noise:
            generator = torch.Generator(samples.device).manual_seed(int(rng.integers(2**63)))
            noise = torch.randn(samples.shape, generator=generator, device=samples.device)
            samples = torch.addcmul(samples, noise, _per_sample(rng.uniform(0, self.noise, count), samples))
        return samples

    def _draw_affine(self, count: int, lengths: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        axes = len(lengths)
        identity = np.tile(np.eye(axes), (count, 1, 1))
        linear = identity / rng.uniform(1 - self.zoom, 1 + self.zoom, (count, 1, 1))
        for a, b in itertools.combinations(range(axes), 2):
            angle = np.radians(rng.uniform(-self.degrees, self.degrees, count))
            turn = identity.copy()
            turn[:, a, a] = turn[:, b, b] = np.cos(angle)
            turn[:, a, b], turn[:, b, a] = -np.sin(angle), np.sin(angle)
            linear = linear @ turn
        # Each edge spans -1 to 1, last axis first, so a rigid turn must be put in those units.
        linear *= lengths[::-1] / lengths[::-1, None]
        offset = 2 * rng.uniform(-self.shift, self.shift, (count, axes, 1))
        return np.concatenate([linear, offset], axis=2)

    def _draw_orientation(
        self, count: int, axes: list[tuple[int, float]], rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """`axes` are each one's voxels and length."""
        flipped = rng.random((count, len(axes))) < 0.5
        if self.symmetries == "none":
            flipped[:, 1:] = False
        order = np.tile(np.arange(len(axes)), (count, 1))
        for kind in dict.fromkeys(axes) if self.symmetries == "all" else ():
            alike = [axis == kind for axis in axes]
            order[:, alike] = rng.permuted(order[:, alike], axis=1)
        return flipped, order


VOLUME_AUGMENTATION = Augmentation(degrees=10, zoom=0.1, shift=0.05, mirror=True, noise=0.1)
IMAGE_AUGMENTATION = Augmentation(degrees=10, zoom=0.1, shift=0.1, sharpen=1.0)


def resize(samples: Tensor, edges: tuple[int, ...]) -> Tensor:
    """Linear interpolation, which averages where it shrinks, so that fine detail does not alias."""
    if samples.shape[2:] == edges:
        return samples
    # Each axis in turn as the last: PyTorch antialiases in two dimensions only, and wrongly where the width is 1.
    for edge in reversed(edges):
        planes = samples.flatten(1, -3).contiguous()
        planes = functional.interpolate(planes, (planes.shape[2], edge), mode="bilinear", antialias=True)
        samples = planes.reshape(*samples.shape[:-1], edge).movedim(-1, 2)
    return samples.contiguous()


def warp(samples: Tensor, matrices: np.ndarray) -> Tensor:
    """Resample through one `affine_grid` matrix a sample, repeating the border."""
    count, _, *edges = samples.shape
    axes = len(edges)
    theta = send(matrices.astype(np.float32), samples.device).view(count, axes, axes + 1, *[1] * axes)
    # Sums of one ramp an axis: several times faster than affine_grid's matrix product.
    grid = theta[:, :, axes]
    for axis, edge in enumerate(edges):
        ramp = torch.linspace(1 / edge - 1, 1 - 1 / edge, edge, device=samples.device)
        grid = grid + theta[:, :, axes - 1 - axis] * ramp.view(edge, *[1] * (axes - 1 - axis))
    return functional.grid_sample(samples, grid.movedim(1, -1), padding_mode="border", align_corners=False)


def reorient(samples: Tensor, flipped: np.ndarray, order: np.ndarray) -> Tensor:
    """Flip, then swap, each sample's axes. Exact: nothing is interpolated."""
    return torch.stack(
        [
            sample.flip((1 + np.flatnonzero(flips)).tolist()).permute(0, *(1 + axes).tolist())
            for sample, flips, axes in zip(samples, flipped, order, strict=True)
        ]
    )


def box_blur(samples: Tensor) -> Tensor:
    axes = samples.ndim - 2
    summed = functional.pad(samples, [1, 1] * axes, mode="replicate")
    for axis in range(2, samples.ndim):
        left, centre, right = (summed.narrow(axis, start, samples.shape[axis]) for start in range(3))
        summed = (left + centre).add_(right)
    return summed.div_(3**axes)


def _per_sample(values: np.ndarray, samples: Tensor) -> Tensor:
    return send(values.astype(np.float32), samples.device).view(-1, *[1] * (samples.ndim - 1))
