import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st
from torch import nn
from torch.nn import functional

from benchmarks.stock_networks import HaraResNet
from tests.trainables.tiny_fits import quick
from trainables.kernels.convolutions import LiveConv, StemConv, r_first, r_last
from trainables.kernels.kernel_guard import guard_convolutions
from trainables.kernels.stem_pool import NormThenPool, max_pool_by_planes
from trainables.networks.resnet3d import ResNet3d


def live_part(whole, live):
    """The taps of a whole kernel that a pruned one keeps."""
    spans = [(0 if kept == size else size // 2, kept) for size, kept in zip(whole.shape, live.shape, strict=True)]
    return whole[tuple(slice(start, start + kept) for start, kept in spans)]


def assert_near(found, expected, share):
    assert (found - expected).abs().max() <= share * expected.abs().max() + 1e-9


def with_gradients(output, *inputs):
    direction = torch.randn(output.shape, generator=torch.Generator().manual_seed(1)).to(output.dtype)
    return output, *torch.autograd.grad(output, inputs, direction)


@pytest.mark.parametrize(
    ("depth", "edges"), [(18, (32, 32, 32)), (10, (28, 28, 28)), (34, (9, 20, 13)), (50, (16,) * 3)]
)
def test_network_equals_the_plain_one_with_gradients(depth, edges):
    torch.manual_seed(0)
    plain, ours = HaraResNet(depth, 2).double(), ResNet3d((1, *edges), depth, 2).double()
    ours.load_state_dict({name: live_part(plain.state_dict()[name], t) for name, t in ours.state_dict().items()})
    volumes = torch.randn(4, 1, *edges, dtype=torch.float64)
    expected, found = plain(volumes), ours(volumes)
    assert_near(found, expected, 1e-6)
    expected.square().sum().backward()
    found.square().sum().backward()
    for name, parameter in ours.named_parameters():
        whole = plain.get_parameter(name).grad
        assert_near(parameter.grad, live_part(whole, parameter), 1e-4)
        assert float(whole.abs().sum()) == pytest.approx(float(live_part(whole, parameter).abs().sum())), "a live tap"


def test_paper_network_drops_its_dead_taps():
    with torch.device("meta"):
        networks = HaraResNet(), ResNet3d((1, 32, 32, 32), 18, 64)
    assert [round(sum(p.numel() for p in n.parameters()) / 1e6, 1) for n in networks] == [33.2, 12.3]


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


@settings(quick, max_examples=60)
@given(st.tuples(*[st.integers(1, 9)] * 3), st.sampled_from([1, 3]), st.sampled_from([1, 2]), st.sampled_from([2, 32]))
@example((4, 2, 2), 3, 1, 32)
@example((2, 1, 1), 3, 1, 32)
@example((2, 2, 2), 3, 1, 32)
@example((4, 2, 2), 3, 2, 32)
@example((16, 8, 8), 1, 2, 4)
@example((2, 7, 7), 3, 2, 32)
def test_each_convolution_equals_the_plain_one_in_both_precisions(edges, kernel, stride, channels):
    conv = LiveConv(channels, channels, kernel, (stride,) * 3, edges)
    whole = torch.randn(channels, channels, *[kernel] * 3)
    conv.weight.data.copy_(live_part(whole, conv.weight))

    def layer(maps):
        return r_first(conv(channels_last(r_last(maps)))), maps, conv.weight

    assert_sound(layer, torch.randn(4, channels, *edges), whole, stride, kernel // 2)


@settings(quick, max_examples=30)
@given(st.tuples(*[st.integers(4, 13)] * 3), st.sampled_from([(7, (1, 2, 2)), (3, (1, 1, 1))]), st.integers(1, 2))
@example((32, 32, 32), (7, (1, 2, 2)), 1)
@example((8, 8, 8), (7, (1, 2, 2)), 1)
@example((11, 5, 6), (7, (1, 2, 2)), 1)
def test_the_stem_equals_the_plain_one_in_both_precisions(edges, geometry, channels):
    kernel, stride = geometry
    stem, volumes = StemConv(channels, 16, kernel, stride, edges), torch.randn(2, channels, *edges)
    assert_sound(lambda x: (r_first(stem(x.detach())), stem.weight), volumes, stem.weight, stride, kernel // 2)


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


@settings(quick, max_examples=40)
@given(st.tuples(*[st.integers(1, 9)] * 3), st.sampled_from([1, 5, 16]), st.booleans(), st.booleans())
def test_pooling_first_equals_normalising_first(edges, channels, falling, reduced):
    ours, plain = NormThenPool(channels), nn.BatchNorm3d(channels).double()
    ours.weight.data.uniform_(0.5, 2)[0] *= -1 if falling else 1
    ours.bias.data.normal_()
    plain.load_state_dict(ours.state_dict())
    # Few values, far apart, so that rounding makes no new ties for the pool.
    maps = channels_last(torch.randint(-4, 12, (6, channels, *edges)).to(torch.bfloat16 if reduced else torch.float32))
    exact = maps.double().requires_grad_()
    for training in (True, False):
        found = with_gradients(ours.train(training)(maps.requires_grad_()), maps, *ours.parameters())
        pooled = functional.max_pool3d(plain.train(training)(exact), 3, 2, 1)
        expected = with_gradients(pooled, exact, *plain.parameters())
        for one, wanted in zip([*found, ours.running_var], [*expected, plain.running_var], strict=True):
            assert_near(one, wanted, 0.03 if reduced else 1e-4)


def test_the_gpus_pool_equals_the_plain_one():
    maps = torch.randn(2, 3, 7, 8, 9).contiguous(memory_format=torch.channels_last_3d).requires_grad_()
    expected = with_gradients(functional.max_pool3d(maps, 3, 2, 1), maps)
    torch.testing.assert_close(with_gradients(max_pool_by_planes(maps), maps), expected)
