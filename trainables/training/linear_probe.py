"""The class head of a frozen encoder: multinomial logistic regression, solved to convergence."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from trainables.contract.request import Diverged, RecipeError

_TOLERANCE = 1e-6  # on the largest entry of the gradient
_MAX_ITERATIONS = 1000
_MEMORY = 10


def solve_head(head: nn.Module, features: Tensor, labels: np.ndarray, class_weights: Tensor | None) -> float:
    """Set the head's weights, and return its cross-entropy.

    The features are centred and scaled, all by one factor, to unit variance. The penalty is scikit-learn's default
    (C = 1): without one, separable features have no optimum.
    """
    if not isinstance(head, nn.Linear) or head.bias is None:
        raise RecipeError("a LinearProbe needs a Network whose head is a torch.nn.Linear with a bias")
    raw = features.detach().double().cpu()
    if not raw.isfinite().all():
        raise Diverged("the encoder's features stopped being finite")
    centre = raw.mean(dim=0)
    scale = float((raw - centre).square().mean().sqrt()) or 1.0
    scaled, targets = (raw - centre) / scale, torch.tensor(labels)
    weights = None if class_weights is None else class_weights.cpu().double()
    slopes = torch.zeros(head.weight.shape, dtype=torch.float64, requires_grad=True)
    biases = torch.zeros(head.out_features, dtype=torch.float64, requires_grad=True)
    solver = torch.optim.LBFGS(
        [slopes, biases],
        max_iter=_MAX_ITERATIONS,
        tolerance_grad=_TOLERANCE,
        tolerance_change=0,
        history_size=_MEMORY,
        line_search_fn="strong_wolfe",
    )

    def cross_entropy() -> Tensor:
        logits = functional.linear(scaled, slopes, biases)
        return functional.cross_entropy(logits, targets, weights, reduction="none").mean()

    def objective() -> Tensor:
        solver.zero_grad()
        value = cross_entropy() + slopes.square().sum() / (2 * len(raw))
        value.backward()
        return value

    solver.step(objective)
    with torch.no_grad():
        head.weight.copy_(slopes / scale)
        head.bias.copy_(biases - slopes @ centre / scale)
        return float(cross_entropy())
