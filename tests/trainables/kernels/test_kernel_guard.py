import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st
from torch import nn

from tests.trainables.kernels.comparing import assert_sound, channels_last
from tests.trainables.tiny_fits import quick
from trainables.kernels import kernel_guard
from trainables.kernels.kernel_guard import guard_convolutions


@settings(quick, max_examples=60)
@given(
    st.lists(st.integers(1, 9), min_size=2, max_size=3),
    st.sampled_from([1, 3, 5, 7]),
    st.sampled_from([1, 2]),
    st.sampled_from([channels_last, torch.Tensor.contiguous]),
    st.sampled_from([(8, 1), (4, 4)]),
)
@example([2, 9, 9], 3, 1, channels_last, (8, 1))
@example([7, 9, 9], 7, 2, channels_last, (8, 1))
@example([9, 1], 3, 2, channels_last, (8, 1))
@example([8, 8], 5, 2, channels_last, (4, 4))
@example([8, 8], 3, 1, channels_last, (4, 4))
def test_guarded_convolutions_of_any_network_have_sound_gradients(edges, kernel, stride, layout, outputs_and_groups):
    outputs, groups = outputs_and_groups
    conv = (nn.Conv2d if len(edges) == 2 else nn.Conv3d)(4, outputs, kernel, stride, kernel // 2, 1, groups, bias=False)
    guard_convolutions(conv)
    assert_sound(
        lambda x: (conv(layout(x)), x, conv.weight), torch.randn(4, 4, *edges), conv.weight, stride, kernel // 2
    )


@pytest.mark.parametrize("kind", [nn.Conv2d, nn.Conv3d])
def test_torch_still_calls_the_method_that_the_guard_replaces(kind, monkeypatch):
    """The faults show only on some processors, so right numbers alone would not prove it."""
    padding = (1, 2, 3)[: 2 if kind is nn.Conv2d else 3]
    conv = kind(1, 1, 3, padding=padding)
    guard_convolutions(conv)
    monkeypatch.setattr(kernel_guard, "convolve", lambda maps, weight, bias, stride, padding, *rest: tuple(padding))
    assert conv(torch.zeros(1, 1, *[4] * len(padding))) == padding
