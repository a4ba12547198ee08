"""A stage's optimiser, and the learning-rate schedules."""

import math
from collections.abc import Iterable

import torch
from torch import Tensor, nn

from trainables.contract.settings import RateSchedule
from trainables.devices.description import Precision

_WARM_UP = 0.3
_SAVED_AS = {"exp_avg": "mean", "exp_avg_sq": "square", "step": "steps"}


def rate_factor(schedule: RateSchedule, step: int, steps: int) -> float:
    """The share of the peak learning rate at a step, counted from 0."""
    if schedule == "constant":
        return 1.0
    if schedule == "cosine":
        return _descent(step / steps)
    done = (step + 0.5) / steps  # the middle of the step, so that a fit of one step still learns
    if done < _WARM_UP:
        return 1 - (1 - 1 / 25) * _descent(done / _WARM_UP)
    return _descent((done - _WARM_UP) / (1 - _WARM_UP))


def _descent(done: float) -> float:
    return (1 + math.cos(math.pi * done)) / 2


class Optimiser:
    """Fused AdamW, with loss scaling in float16, and a state of plain tensors for snapshots."""

    def __init__(self, parameters: Iterable[nn.Parameter], weight_decay: float, precision: Precision) -> None:
        self._parameters = list(parameters)
        self._adamw = torch.optim.AdamW(self._parameters, weight_decay=weight_decay, fused=True)
        self._scaler = torch.amp.GradScaler(self._parameters[0].device.type, 2.0**10, enabled=precision == "float16")

    def minimise(self, loss: Tensor, lr: float) -> None:
        self._adamw.param_groups[0]["lr"] = lr
        self._scaler.scale(loss).backward()
        self._scaler.step(self._adamw)
        self._scaler.update()
        self._adamw.zero_grad()

    def state(self) -> dict[str, Tensor]:
        moments = self._adamw.state_dict()["state"]
        state = {f"{name}.{index}": moments[index][key] for key, name in _SAVED_AS.items() for index in sorted(moments)}
        return state | {key: torch.tensor(value) for key, value in self._scaler.state_dict().items()}

    def restore(self, state: dict[str, Tensor]) -> None:
        for index, parameter in enumerate(self._parameters):
            if f"steps.{index}" not in state:  # no gradient has reached it
                continue
            # Not load_state_dict: the fused kernel needs each moment laid out in memory as its parameter is.
            moments = {key: torch.empty_like(parameter) for key in ("exp_avg", "exp_avg_sq")}
            moments["step"] = torch.zeros((), device=parameter.device)
            for key, name in _SAVED_AS.items():
                moments[key].copy_(state[f"{name}.{index}"])
            self._adamw.state[parameter] = moments
        if scaler := self._scaler.state_dict():
            self._scaler.load_state_dict({key: state[key].item() if key in state else scaler[key] for key in scaler})
