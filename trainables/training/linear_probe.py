"""The class head of a frozen encoder: multinomial logistic regression, solved to convergence."""

from collections import deque
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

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
    raw = features.double().cpu()
    if not raw.isfinite().all():
        raise Diverged("the encoder's features stopped being finite")
    centre = raw.mean(dim=0)
    scale = float((raw - centre).square().mean().sqrt()) or 1.0
    design = torch.cat([(raw - centre) / scale, torch.ones(len(raw), 1)], dim=1)
    targets = torch.eye(head.out_features, dtype=torch.float64)[labels]
    weights = torch.ones(len(raw)) if class_weights is None else class_weights.cpu()[labels]
    shares = weights.double()[:, None] / len(raw)
    penalty = torch.full((design.shape[1],), 1 / len(raw), dtype=torch.float64)
    penalty[-1] = 0  # the bias

    def objective(solution: Tensor) -> tuple[float, Tensor]:
        log_p = (design @ solution.T).log_softmax(dim=1)
        value = (penalty * solution.square()).sum() / 2 - (shares * targets * log_p).sum()
        return float(value), (shares * (log_p.exp() - targets)).T @ design + penalty * solution

    solution = _minimise(objective, torch.zeros(head.out_features, design.shape[1], dtype=torch.float64))
    with torch.no_grad():
        head.weight.copy_(solution[:, :-1] / scale)
        head.bias.copy_(solution[:, -1] - solution[:, :-1] @ centre / scale)
    return objective(solution)[0] - float((penalty * solution.square()).sum() / 2)


def _minimise(objective: Callable[[Tensor], tuple[float, Tensor]], point: Tensor) -> Tensor:
    """L-BFGS with backtracking. `torch.optim.LBFGS` would import the compiler, which takes longer than a small fit."""
    value, gradient = objective(point)
    history: deque[tuple[np.ndarray, np.ndarray]] = deque(maxlen=_MEMORY)
    for _ in range(_MAX_ITERATIONS):
        if gradient.abs().max() < _TOLERANCE:
            break
        move = torch.from_numpy(_direction(gradient.numpy(), history))
        while (tried := objective(point + move))[0] > value + 1e-4 * float((gradient * move).sum()):
            move = move / 2
        if tried[0] >= value:
            break
        history.append((move.numpy(), (tried[1] - gradient).numpy()))
        point, (value, gradient) = point + move, tried
    return point


def _direction(gradient: np.ndarray, history: deque[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    direction, amounts = -gradient, []
    for move, change in reversed(history):
        amounts.append(np.vdot(move, direction) / np.vdot(move, change))
        direction = direction - amounts[-1] * change
    if history:
        move, change = history[-1]
        direction = direction * np.vdot(move, change) / np.vdot(change, change)
    for (move, change), amount in zip(history, reversed(amounts), strict=True):
        direction = direction + move * (amount - np.vdot(change, direction) / np.vdot(move, change))
    return direction
