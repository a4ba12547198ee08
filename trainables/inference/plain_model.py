"""A saved model as one torch module, which needs nothing of a study or its workers."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from trainables.kernels.kernel_guard import guard_convolutions
from trainables.networks.inputs import as_input

Inputs = Tensor | tuple[Tensor, Tensor]  # samples, or encoded columns, or both in that order
# From a case's files and cells to its stored pixels, and the encoded columns of every member, side by side.
CaseReader = Callable[..., tuple[np.ndarray | None, np.ndarray | None]]


class Blend(nn.Module):
    """An ensemble's logits from its members', which are (members, samples, classes)."""

    factor: Tensor
    scale: Tensor
    centre: Tensor
    offset: Tensor

    def __init__(self, terms: Sequence[Mapping[str, Any]], least_log: float) -> None:
        super().__init__()
        self.least_log = least_log
        for name in ("factor", "scale", "centre", "offset"):
            self.register_buffer(name, torch.tensor([term[name] for term in terms]).view(len(terms), 1, -1))

    def forward(self, logits: Tensor) -> Tensor:
        logs = logits.log_softmax(dim=2).clamp(min=self.least_log)
        scores = (logs - logs.mean(dim=2, keepdim=True) - self.centre) / self.scale
        return (self.factor * scores.asinh() + self.offset).sum(dim=0)


class Model(nn.Module):
    """`model(model.preprocess(scan))` gives logits, whose softmax is `predict`'s probabilities."""

    def __init__(
        self,
        members: Sequence[nn.Module],
        widths: Sequence[int | None],
        blend: Blend | None,
        read_case: CaseReader,
        *,
        classes: list[str],
        positive: str | None,
        columns: list[str],
        calibration: tuple[float, float] | None,
        threshold: float | None,
    ) -> None:
        """`widths` say how many of the encoded columns each linear member takes. A network has None."""
        super().__init__()
        self.members, self.blend = nn.ModuleList(members), blend
        self._widths, self._read_case = list(widths), read_case
        self.classes, self.positive, self.columns = classes, positive, columns
        self.calibration, self.threshold = calibration, threshold
        guard_convolutions(self.cpu().eval().requires_grad_(True))

    def preprocess(self, *scan: Any, **case: Any) -> Inputs:
        """One case as a batch on the model's device: `preprocess(scan, mask=, point=, region=, columns=)`."""
        pixels, columns = self._read_case(*scan, **case)
        parts = [] if pixels is None else [as_input(torch.from_numpy(pixels))]
        parts += [] if columns is None else [torch.from_numpy(columns)]
        first, *rest = (part.to(next(self.parameters())) for part in parts)
        return (first, rest[0]) if rest else first

    def forward(self, inputs: Inputs) -> Tensor:
        samples, columns = (inputs, inputs) if isinstance(inputs, Tensor) else inputs
        logits, start = [], 0
        for member, width in zip(self.members, self._widths, strict=True):
            if width is None:
                logits.append(member(samples))
                continue
            if self.columns and (columns.ndim != 2 or columns.shape[1] != sum(filter(None, self._widths))):
                raise ValueError(f"this model also reads {self.columns}: give it all that `preprocess` returns")
            logits.append(member(samples, columns[:, start : start + width] if self.columns else None))
            start += width
        return logits[0] if self.blend is None else self.blend(torch.stack(logits))

    def calibrated(self, logits: Tensor) -> Tensor:
        """The probabilities after calibration."""
        if self.calibration is None:
            raise ValueError("this model has no calibration, as its method ran no inner fits")
        slope, intercept = self.calibration
        offsets = logits.new_tensor([intercept * (name == self.positive) for name in self.classes])
        return (slope * logits + offsets).softmax(dim=1)
