import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn
from torch.nn import functional

from tests.trainables.kernels.comparing import assert_near, channels_last, with_gradients
from tests.trainables.tiny_fits import quick
from trainables.kernels.stem_pool import NormThenPool, max_pool_by_planes


@settings(quick, max_examples=40)
@given(st.tuples(*[st.integers(1, 9)] * 3), st.sampled_from([1, 5, 16]), st.booleans(), st.booleans())
def test_pooling_first_equals_normalising_first(edges, channels, falling, reduced):
    reduced = reduced and channels > 1  # a lone weight's gradient may cancel, and leave nothing to measure errors by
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
