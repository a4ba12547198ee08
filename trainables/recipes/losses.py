"""The contrastive losses of Bhattacharya et al. (2022), for any number of classes."""

import torch
from torch import Tensor
from torch.nn import functional

_NEVER = -1e30  # finite, so that a row with nothing left has zero gradients and not NaN


def class_aware_simclr(projections: Tensor, labels: Tensor, temperature: float) -> Tensor:
    """Eq. 1. Rows are the first views, then the second. Negatives come from other classes only."""
    similarity, same_class, itself = _pairs(projections, labels, temperature)
    other_view = itself.roll(len(labels) // 2, dims=1)
    anchors = _log_sum_exp(similarity, other_view | ~same_class) - _log_sum_exp(similarity, other_view)
    return _sum_of_class_means(anchors, same_class)


def supervised_contrastive(projections: Tensor, labels: Tensor, temperature: float, *, outside: bool = False) -> Tensor:
    """Eq. 2, which sums an anchor's positives inside the logarithm and adds up the classes' means.

    With `outside`, the loss of Khosla et al. (2020): positives averaged outside it, and the mean over anchors.
    An anchor with no positive adds nothing.
    """
    similarity, same_class, itself = _pairs(projections, labels, temperature)
    positive = same_class & ~itself
    positives = positive.sum(dim=1)
    if outside:
        attraction = (similarity * positive).sum(dim=1) / positives.clamp(min=1)
    else:
        attraction = _log_sum_exp(similarity, positive)
    anchors = torch.where(positives > 0, _log_sum_exp(similarity, ~itself) - attraction, 0)
    return anchors.sum() / (positives > 0).sum().clamp(min=1) if outside else _sum_of_class_means(anchors, same_class)


def _pairs(projections: Tensor, labels: Tensor, temperature: float) -> tuple[Tensor, Tensor, Tensor]:
    unit = functional.normalize(projections, dim=1)
    itself = torch.eye(len(labels), dtype=torch.bool, device=labels.device)
    return unit @ unit.T / temperature, labels[:, None] == labels[None, :], itself


def _log_sum_exp(similarity: Tensor, included: Tensor) -> Tensor:
    return similarity.masked_fill(~included, _NEVER).logsumexp(dim=1)


def _sum_of_class_means(anchors: Tensor, same_class: Tensor) -> Tensor:
    return (anchors / same_class.sum(dim=1)).sum()
