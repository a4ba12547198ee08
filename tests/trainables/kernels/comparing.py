"""Compares a layer and its gradients with the plain one's."""

import torch
from torch.nn import functional


def live_part(whole, live):
    """The taps of a whole kernel that a pruned one keeps."""
    spans = [(0 if kept == size else size // 2, kept) for size, kept in zip(whole.shape, live.shape, strict=True)]
    return whole[tuple(slice(start, start + kept) for start, kept in spans)]


def assert_near(found, expected, share):
    assert (found - expected).abs().max() <= share * expected.abs().max() + 1e-9


def with_gradients(output, *inputs):
    direction = torch.randn(output.shape, generator=torch.Generator().manual_seed(1)).to(output.dtype)
    return output, *torch.autograd.grad(output, inputs, direction)


def assert_sound(layer, maps, whole, stride, padding):
    """Against float64, which takes none of the optimised kernels."""
    inputs = maps.double().requires_grad_(), whole.detach().double().requires_grad_()
    plain = functional.conv2d if maps.ndim == 4 else functional.conv3d
    expected = with_gradients(plain(*inputs, None, stride, padding, 1, maps.shape[1] // inputs[1].shape[1]), *inputs)
    for reduced, tolerance in [(False, 1e-4), (True, 0.03)]:
        with torch.autocast("cpu", torch.bfloat16, enabled=reduced):
            output, *variables = layer(maps.clone().requires_grad_())
        found = with_gradients(output, *variables)
        for tensor, wanted in zip(found[::-1], expected[::-1] if len(found) == 3 else expected[::-2], strict=True):
            assert_near(tensor, live_part(wanted, tensor), tolerance)


def channels_last(maps):
    return maps.movedim(1, -1).contiguous().movedim(-1, 1)
