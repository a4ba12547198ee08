"""A model's calibration and threshold, and their form in model.json."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Decision:
    """How raw probabilities become calibrated ones, and a class.

    Two classes: the positive class's log-odds become `slope * log_odds + intercept` (Platt scaling), and a sample is
    positive where its raw probability is at least `threshold`.
    More classes: `softmax(slope * log p)` (temperature scaling), with no intercept and no threshold.
    """

    slope: float
    intercept: float | None = None
    threshold: float | None = None

    @classmethod
    def from_stored(cls, stored: dict[str, Any]) -> "Decision":
        return cls(**stored["calibration"], threshold=stored["threshold"])

    def stored(self) -> dict[str, Any]:
        intercept = {} if self.intercept is None else {"intercept": self.intercept}
        return {"calibration": {"slope": self.slope, **intercept}, "threshold": self.threshold}
