import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tests.trainables.kernels.comparing import assert_sound, channels_last, live_part
from tests.trainables.tiny_fits import quick
from trainables.kernels.convolutions import LiveConv, StemConv, r_first, r_last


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
@given(st.tuples(*[st.integers(4, 15)] * 3), st.sampled_from([(7, (1, 2, 2)), (3, (1, 1, 1))]), st.integers(1, 2))
@example((32, 16, 16), (7, (1, 2, 2)), 1)
@example((8, 8, 8), (7, (1, 2, 2)), 1)
@example((11, 5, 6), (7, (1, 2, 2)), 1)
@example((13, 5, 8), (7, (1, 2, 2)), 2)
@example((128, 4, 4), (7, (1, 2, 2)), 1)
def test_the_stem_equals_the_plain_one_in_both_precisions(edges, geometry, channels):
    kernel, stride = geometry
    for width in (8, 16):
        stem, volumes = StemConv(channels, width, kernel, stride, edges), torch.randn(2, channels, *edges)
        assert_sound(lambda x, s=stem: (r_first(s(x.detach())), s.weight), volumes, stem.weight, stride, kernel // 2)
