"""How an ensemble combines its members, as ensembles.csv and model.json keep it."""

from dataclasses import dataclass

SMALLEST_PROBABILITY = 1e-250  # a member's is raised to this before its logarithm is taken


@dataclass(frozen=True)
class Term:
    """What one member adds to an ensemble's logits: `factor * asinh((x - centre) / scale) + offset`.

    `x` is the member's log-probabilities, less their mean over the classes.
    """

    weight: float  # the member's share, on a common scale. It is for reading, and is already part of `factor`
    factor: float
    scale: float
    centre: list[float]  # one a class
    offset: list[float]
