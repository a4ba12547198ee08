import copy

import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression

from trainables.networks.resnet3d import ResNet3d
from trainables.training.linear_probe import solve_head
from trainables.training.optimiser import Adam, rate_factor


@pytest.mark.parametrize("precision", ["float32", "float16"])
def test_adam_equals_pytorchs_on_our_weight_layout(precision):
    torch.manual_seed(0)
    ours = ResNet3d((1, 16, 16, 16), 10, 2)
    plain, volumes, direction = copy.deepcopy(ours), torch.randn(8, 1, 16, 16, 16), torch.randn(8, 16)
    adam, reference = Adam(ours.parameters(), 0.1, precision), torch.optim.AdamW(plain.parameters(), weight_decay=0.1)
    for _ in range(3):
        adam.minimise((ours(volumes) * direction).sum(), 1e-3)
        reference.zero_grad()
        (plain(volumes) * direction).sum().backward()
        reference.step()
    torch.testing.assert_close(list(ours.parameters()), list(plain.parameters()), atol=5e-5, rtol=0)


def test_float16_skips_an_overflowed_step_and_remembers_the_lower_scale():
    weight = torch.nn.Parameter(torch.ones(3))
    adam, resumed = Adam([weight], 0, "float16"), Adam([weight], 0, "float16")
    scale = adam.state()["scale"]
    adam.minimise((weight.half() * 1000).float().sum(), 0.1)
    resumed.restore(adam.state())
    assert (weight == 1).all()
    assert resumed.state()["scale"] == scale / 2


@pytest.mark.parametrize("schedule", ["cosine", "one-cycle"])
def test_schedules_follow_pytorchs(schedule):
    optimiser, steps = torch.optim.SGD([torch.zeros(1)], lr=1), 400
    if schedule == "cosine":
        reference = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)
    else:
        reference = torch.optim.lr_scheduler.OneCycleLR(optimiser, 1, steps, cycle_momentum=False)
    for step in range(steps):
        assert rate_factor(schedule, step, steps) == pytest.approx(reference.get_last_lr()[0], abs=0.01)
        optimiser.step()
        reference.step()
    assert rate_factor(schedule, 0, 1) > 0.5


@pytest.mark.parametrize("weights", [None, [0.5, 1.0, 3.0]])
@pytest.mark.parametrize("width", [5, 200])
def test_the_head_converges_to_scikit_learns(weights, width):
    rng, labels = np.random.default_rng(0), np.arange(90) % 3
    features = 5 + 1e-2 * (rng.normal(size=(90, width)) + labels[:, None] * rng.normal(size=width))
    head, given = torch.nn.Linear(width, 3), torch.tensor(features).float()
    solve_head(head, given, labels, weights and torch.tensor(weights))
    scaled = (features - features.mean(0)) / (features - features.mean(0)).std()
    reference = LogisticRegression(tol=1e-9, max_iter=5000, class_weight=weights and dict(enumerate(weights)))
    expected = reference.fit(scaled, labels).predict_proba(scaled)
    np.testing.assert_allclose(head(given).softmax(1).detach(), expected, atol=2e-3)
