import pytest
import torch

from benchmarks.stock_networks import HaraResNet
from tests.trainables.kernels.comparing import assert_near, live_part
from trainables.networks.resnet3d import ResNet3d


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
