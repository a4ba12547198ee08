import copy

import pytest
import torch

from trainables.kernels.adamw import FusedAdamW
from trainables.networks.building import plain_tensors
from trainables.networks.resnet3d import ResNet3d


@pytest.mark.parametrize("scaled", [False, True])
def test_it_equals_pytorchs_adamw_on_our_weight_layout(scaled):
    torch.manual_seed(0)
    ours = ResNet3d((1, 16, 16, 16), 10, 2)
    plain, volumes, direction = copy.deepcopy(ours), torch.randn(8, 1, 16, 16, 16), torch.randn(8, 16)
    adam, reference = (
        FusedAdamW(ours.parameters(), 0.1, scale_loss=scaled),
        torch.optim.AdamW(plain.parameters(), weight_decay=0.1),
    )
    for _ in range(3):
        adam.minimise((ours(volumes) * direction).sum(), 1e-3)
        reference.zero_grad()
        (plain(volumes) * direction).sum().backward()
        reference.step()
    torch.testing.assert_close(list(ours.parameters()), list(plain.parameters()), atol=5e-5, rtol=0)


def test_loss_scaling_skips_an_overflowed_step_and_remembers_the_lower_scale():
    weight = torch.nn.Parameter(torch.ones(3))
    adam, resumed = FusedAdamW([weight], 0, scale_loss=True), FusedAdamW([weight], 0, scale_loss=True)
    scale = adam.state()["scale"]
    adam.minimise((weight.half() * 1000).float().sum(), 0.1)
    resumed.restore(adam.state())
    assert (weight == 1).all()
    assert resumed.state()["scale"] == scale / 2


def test_the_scaler_leaves_unscaling_to_the_kernel_and_its_count_of_good_steps_is_saved(monkeypatch):
    monkeypatch.setattr(torch.amp.GradScaler, "unscale_", None)  # the other route, which waits for the card
    weight = torch.nn.Parameter(torch.ones(1))
    adam = FusedAdamW([weight], 0, scale_loss=True)
    adam.minimise(3 * weight.sum(), 0.1)
    assert float(adam.state()["mean.0"]) == pytest.approx(0.3)
    assert adam.state()["_growth_tracker"] == 1


def test_a_restored_optimiser_steps_alike_whatever_the_layout_and_with_an_unused_parameter():
    torch.manual_seed(0)
    direction = torch.randn(3, 4)
    weights = [torch.nn.Parameter(torch.zeros(4, 3).T) for _ in range(2)]
    first, resumed = (
        FusedAdamW([torch.nn.Parameter(torch.ones(1)), weight], 0, scale_loss=False) for weight in weights
    )
    first.minimise((weights[0] * direction).sum(), 0.1)
    weights[1].data.copy_(weights[0])
    resumed.restore(plain_tensors(first.state()))
    for optimiser, weight in zip((first, resumed), weights, strict=True):
        optimiser.minimise((weight * direction.exp()).sum(), 0.1)
    assert torch.equal(*weights)
