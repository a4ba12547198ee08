import pytest
import safetensors.torch
import timm
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.nn import functional

from tests.trainables.tiny_fits import quick
from trainables.networks.acs import AcsConv, AcsEncoder


@quick
@given(st.lists(st.integers(1, 6), min_size=3, max_size=3), st.sampled_from([1, 3, 7]), st.integers(1, 2))
def test_each_third_of_the_filters_is_the_2d_convolution_of_the_slices_across_one_axis(edges, kernel, stride):
    flat, volumes = nn.Conv2d(2, 7, kernel, stride, kernel // 2, bias=False), torch.randn(2, 2, *edges)
    found = AcsConv(flat)(volumes)
    for axis, third in zip((2, 3, 4), (slice(0, 3), slice(3, 5), slice(5, 7)), strict=True):
        expected = torch.stack([flat(picture) for picture in volumes.unbind(axis)[::stride]], dim=axis)
        torch.testing.assert_close(found[:, third], expected[:, third], atol=1e-5, rtol=1e-5)


@pytest.fixture(scope="module")
def resnet18(tmp_path_factory):
    torch.manual_seed(0)
    model = timm.create_model("resnet18", num_classes=0).eval()
    for norm in (module for module in model.modules() if isinstance(module, nn.BatchNorm2d)):
        for tensor in (norm.weight, norm.bias, norm.running_mean, norm.running_var):
            tensor.data.uniform_(0.5, 1.5)
    file = tmp_path_factory.mktemp("acs") / "weights"
    safetensors.torch.save_file(model.state_dict(), file)
    return model, AcsEncoder("resnet18", file, channels=2).eval()


def test_on_one_voxel_where_every_plane_is_alike_the_whole_network_is_timms(resnet18):
    model, encoder = resnet18
    greys = torch.tensor([-1.0, 0.2, 1.0]).view(3, 1, 1, 1)
    mean, std = (torch.tensor(model.pretrained_cfg[key]).view(3, 1, 1) for key in ("mean", "std"))
    expected = model(((greys + 1) / 2 - mean) / std)
    assert expected.std(dim=0).max() > 1e-3
    torch.testing.assert_close(encoder(greys.unsqueeze(-1).expand(-1, 2, 1, 1, 1)), expected, atol=1e-4, rtol=1e-4)


def test_the_stem_pools_along_all_three_axes(resnet18):
    maps = torch.randn(2, 3, 5, 8, 7)
    assert torch.equal(resnet18[1].model.maxpool(maps), functional.max_pool3d(maps, 3, 2, 1))
