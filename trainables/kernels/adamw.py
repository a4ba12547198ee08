"""PyTorch's fused AdamW kernel, called without `torch.optim.AdamW`.

That class's step asks CUDA for its stream whenever a card is visible, even for weights on the CPU. So a fit that was
told to leave the card alone would use it, and one that fell back from a busy card could fail. Its first use also
imports the compiler, in every worker: `python -m benchmarks.optimiser` gives the time and the memory.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.adam import adam


class FusedAdamW:
    """With the loss scaling that float16 needs, and a state of plain tensors for snapshots."""

    _step_supports_amp_scaling = True  # GradScaler then leaves overflowed steps to the kernel, and never synchronises

    def __init__(self, parameters: Iterable[nn.Parameter], weight_decay: float, *, scale_loss: bool) -> None:
        self._parameters = list(parameters)
        self._weight_decay = weight_decay
        self._moments = {
            "mean": [torch.zeros_like(p) for p in self._parameters],
            "square": [torch.zeros_like(p) for p in self._parameters],
            "steps": [torch.zeros((), device=p.device) for p in self._parameters],
        }
        self._scaler = torch.amp.GradScaler(self._parameters[0].device.type, 2.0**10, enabled=scale_loss)
        self.param_groups = [{"params": self._parameters}]  # where GradScaler looks for gradients

    def minimise(self, loss: Tensor, lr: float) -> None:
        self._scaler.scale(loss).backward()
        optimiser: Any = self
        self._scaler.step(optimiser, lr)
        self._scaler.update()
        for parameter in self._parameters:
            parameter.grad = None

    @torch.no_grad()
    def step(self, lr: float) -> None:
        used = {index: p.grad for index, p in enumerate(self._parameters) if p.grad is not None}
        mean, square, steps = ([tensors[index] for index in used] for tensors in self._moments.values())
        adam(
            [self._parameters[index] for index in used],
            list(used.values()),
            mean,
            square,
            [],
            steps,
            fused=True,
            grad_scale=getattr(self, "grad_scale", None),
            found_inf=getattr(self, "found_inf", None),
            amsgrad=False,
            beta1=0.9,
            beta2=0.999,
            lr=lr,
            weight_decay=self._weight_decay,
            decoupled_weight_decay=True,
            eps=1e-8,
            maximize=False,
        )

    def state(self) -> dict[str, Tensor]:
        scaler = self._scaler.state_dict()
        scaling = {key: torch.tensor(scaler[key]) for key in ("scale", "_growth_tracker") if key in scaler}
        return self._named_moments() | scaling

    def restore(self, state: dict[str, Tensor]) -> None:
        for name, tensor in self._named_moments().items():
            tensor.copy_(state[name])
        if scaler := self._scaler.state_dict():
            self._scaler.load_state_dict({key: state[key].item() if key in state else scaler[key] for key in scaler})

    def _named_moments(self) -> dict[str, Tensor]:
        return {f"{kind}.{i}": tensor for kind, tensors in self._moments.items() for i, tensor in enumerate(tensors)}
