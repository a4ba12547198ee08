import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.trainables.tiny_fits import quick
from trainables.networks.views import Views


@pytest.mark.parametrize(
    ("edges", "expected"),
    [
        ((44, 44, 24), [(0, 2), (1, 2), (2, 2)]),
        ((128, 128, 20), [(2, 6)]),
        ((4, 64, 64), [(0, 4)]),
        ((8, 8, 64), [(2, 6)]),
    ],
)
def test_a_thin_volume_is_seen_across_its_thin_axis_alone(edges, expected):
    assert [(views.across, views.count) for views in Views.of(edges, 2)] == expected


@quick
@given(st.tuples(*[st.integers(2, 20)] * 3), st.integers(1, 4))
def test_every_voxel_is_in_a_picture_of_every_stack(edges, slices):
    volume = torch.zeros(1, 1, *edges, requires_grad=True)
    for views in Views.of(edges, slices):
        assert (torch.autograd.grad(views.pictures(volume).sum(), volume)[0] > 0).all()
