"""The stem's batch normalisation and max-pool. Its maps are the network's largest, so every pass over them counts."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional


class NormThenPool(nn.BatchNorm3d):
    def forward(self, maps: Tensor) -> Tensor:
        with torch.autocast(maps.device.type, enabled=False):  # autocast would pool a float32 copy
            if maps.is_cuda:
                return max_pool_by_planes(super().forward(maps))
            if torch.compiler.is_exporting() or not (self.weight > 0).all():
                return functional.max_pool3d(super().forward(maps), 3, 2, 1)
            # A rising function commutes with the pool, which leaves it an eighth of the work.
            if self.training:
                return _PoolFirst.apply(maps, self.weight, self.bias, self)
            return super().forward(functional.max_pool3d(maps, 3, 2, 1))


class _PoolFirst(torch.autograd.Function):
    """Normalises the pooled maps by the statistics of the whole ones, which are channels-last."""

    @staticmethod
    def forward(ctx: Any, maps: Tensor, weight: Tensor, bias: Tensor, norm: Any) -> Tensor:
        mean, variance = torch.batch_norm_update_stats(maps, norm.running_mean, norm.running_var, norm.momentum)
        pooled, places = functional.max_pool3d(maps, 3, 2, 1, return_indices=True)
        ctx.save_for_backward(maps, pooled, places, weight, mean, variance)
        ctx.eps = norm.eps
        return functional.batch_norm(pooled, mean, variance, weight, bias, eps=norm.eps)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor, None]:
        maps, pooled, places, weight, mean, variance = ctx.saved_tensors
        direct, of_weight, of_bias = torch.ops.aten.native_batch_norm_backward(
            gradient, pooled, weight, mean, variance, None, None, False, ctx.eps, [True] * 3
        )
        # Every voxel acts through the mean and the variance, and the pool's winners also directly.
        share = -weight * (variance + ctx.eps).rsqrt() * maps.shape[1] / maps.numel()
        of_maps = functional.batch_norm(maps, mean, variance, share * of_weight, share * of_bias, eps=ctx.eps)
        starts = torch.arange(len(maps)).view(-1, 1, 1, 1, 1) * maps[0].numel() + torch.arange(maps.shape[1])
        winners = starts.add(places.movedim(1, -1), alpha=maps.shape[1])
        of_maps.movedim(1, -1).view(-1).index_add_(0, winners.flatten(), direct.movedim(1, -1).flatten())
        return of_maps, of_weight, of_bias, None


def max_pool_by_planes(maps: Tensor) -> Tensor:
    """The same pool from two 2D ones, because CUDA's 3D pool adds up its gradients in no fixed order."""
    count, channels, depth = maps.shape[:3]
    planes = functional.max_pool2d(maps.transpose(1, 2).flatten(0, 1), 3, 2, 1)
    columns = planes.unflatten(0, (count, depth)).transpose(1, 2).flatten(3)
    return functional.max_pool2d(columns, (3, 1), (2, 1), (1, 0)).view(count, channels, -1, *planes.shape[2:])
