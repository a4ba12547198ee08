import pytest
import torch

from trainables.training.rate_schedules import rate_factor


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
