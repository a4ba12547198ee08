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
    target_sensitivity: float | None = None  # that the threshold aims at; None for Youden's threshold

    @classmethod
    def from_stored(cls, stored: dict[str, Any]) -> "Decision":
        target = stored.get("target_sensitivity")
        return cls(**stored["calibration"], threshold=stored["threshold"], target_sensitivity=target)

    def stored(self) -> dict[str, Any]:
        intercept = {} if self.intercept is None else {"intercept": self.intercept}
        target = {} if self.target_sensitivity is None else {"target_sensitivity": self.target_sensitivity}
        return {"calibration": {"slope": self.slope, **intercept}, "threshold": self.threshold, **target}
