"""The rounds of a search: how many candidates train in each, for how long, and on how many inner folds."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from orchestrator.search.late_winners import LOW_RATE, slow_kinds, total_epochs
from orchestrator.study.methods import Method

SCREENING_BUDGET = 1 / 4
FEWEST_STEPS = 16  # before a candidate may be dropped, unless that is over half of its training
FEWEST_SCORED = 60  # samples, before a candidate may be dropped
CANDIDATES_A_FINALIST = 12
MOST_POOLED = 64  # only the best so many go on, as pooling takes time with the cube of their number
THIRDS = 3
MOST_CUTS = 2


@dataclass(frozen=True)
class Rung:
    budget: float
    candidates: int  # at most
    folds: int  # the first so many in the search's order


def in_full(count: int, folds: int) -> list[Rung]:
    return [Rung(1.0, count, folds)]


def in_thirds(count: int, folds: int) -> list[Rung]:
    """Successive halving, on every fold."""
    cuts = sum(count >= THIRDS**cut for cut in range(1, MOST_CUTS + 1))
    return [Rung(THIRDS ** float(cut - cuts), math.ceil(count / THIRDS**cut), folds) for cut in range(cuts + 1)]


def screened(count: int, method: Method, fold_sizes: Sequence[int]) -> list[Rung]:
    """All briefly on few folds, those that stay close on more, the finalists in full, and the winner on all."""
    folds, pooled = len(fold_sizes), min(count, MOST_POOLED)
    finalists = 1 + max(1, sum(kind is not LOW_RATE for kind in slow_kinds(method))) + pooled // CANDIDATES_A_FINALIST
    few = min(folds, max(round(folds / 4), 1 + int(np.searchsorted(np.cumsum(fold_sizes), FEWEST_SCORED))))
    return [
        Rung(SCREENING_BUDGET, count, few),
        Rung(SCREENING_BUDGET, max(2, pooled // 2), min(folds, 2 * few)),
        Rung(SCREENING_BUDGET, max(2, pooled // 3), folds),
        Rung(1.0, min(count, finalists), few),
        Rung(1.0, 1, folds),
    ]


def screening_budget(settings: Mapping[str, Any], longest: int, epoch_size: int) -> float:
    """Every candidate stops after the same epochs, since a share of its own would favour whichever asks for most."""
    epochs = total_epochs(settings)
    enough = math.ceil(FEWEST_STEPS / math.ceil(epoch_size / settings["batch_size"]))
    stop = max(1, round(SCREENING_BUDGET * longest), min(enough, longest // 2))
    return min(1.0, stop / epochs)


def shared_fold_order(outer: int, folds: int) -> list[int]:
    """Places among an outer fold's shared inner folds. Neighbours come first, so that two ask for the same fit."""
    side = -1 if outer % 2 else 1
    others = dict.fromkeys((outer + way * far) % folds for far in range(1, folds) for way in (side, -side))
    return [other - (other > outer) for other in others]
