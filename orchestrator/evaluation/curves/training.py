"""Each outer model's loss through its training, and what the inner folds' held-out curves say of that training."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from scipy.special import stdtrit

Verdict = Literal["still improving", "overfitted", "underfitted", "overconfident", "no clear trend"]

SMALLEST_CHANGE = {"score": 0.01, "held_out_loss": 0.05}
LATE, EARLIER = 2 / 3, (1 / 4, 1 / 2, 3 / 4)  # shares of the last stage, with which its end is compared
HARDLY = 0.1  # a share of a loss


@dataclass(frozen=True)
class Diagnosis:
    verdict: Verdict
    # From this epoch to the last, as means over the inner folds of all outer folds and repeats.
    from_epoch: int
    last_epoch: int
    score_change: float
    held_out_loss_change: float


def loss_curves(curves: pd.DataFrame) -> Iterator[tuple[str, pd.Series, pd.Series]]:
    """Each stage of each model: its name, its epochs counted over all stages, and its losses."""
    # An ensemble's members are saved one after another.
    curves = curves.assign(member=curves.groupby(["repeat", "outer", "stage", "epoch"]).cumcount())
    curves = curves.assign(step=curves.groupby(["repeat", "outer", "member"]).cumcount() + 1)
    for (*_, stage), own in curves.groupby(["repeat", "outer", "member", "stage"], sort=False):
        yield stage, own["step"], own["loss"]


def held_out_curves(inner_curves: pd.DataFrame, column: str) -> Iterator[pd.Series]:
    """For each outer fold, the mean of its inner folds by epoch. Inner folds of unequal size may differ in epochs."""
    for _, own in inner_curves.groupby(["repeat", "outer"]):
        yield own.pivot(index="epoch", columns="inner", values=column).interpolate("index").dropna().mean(axis=1)


def diagnose(inner_curves: pd.DataFrame, curves: pd.DataFrame, class_shares: np.ndarray) -> Diagnosis | None:
    """Of one arm. None where too few inner fits were watched for long enough to tell a trend from noise."""
    watched = [own for _, own in inner_curves.groupby(["repeat", "outer", "inner"]) if len(own) > 1]
    if len(watched) < 2:
        return None
    # Outer folds and repeats score the same patients again, so only one search's inner folds count as independent.
    independent = int(inner_curves.groupby(["repeat", "outer"])["inner"].nunique().min())
    late, earlier = _Change(watched, LATE, independent), [_Change(watched, one, independent) for one in EARLIER]
    if late.is_clear("score", +1):
        return late.as_diagnosis("still improving")
    learning = [change for change in earlier if change.mean("loss") < 0]
    if fallen := [change for change in learning if change.is_clear("score", -1)]:
        return min(fallen, key=lambda change: change.mean("score")).as_diagnosis("overfitted")
    if _learnt_nothing(curves, late.last["held_out_loss"].mean(), class_shares):
        return late.as_diagnosis("underfitted")
    if risen := [change for change in learning if change.is_clear("held_out_loss", +1)]:
        return max(risen, key=lambda change: change.mean("held_out_loss")).as_diagnosis("overconfident")
    return late.as_diagnosis("no clear trend")


class _Change:
    """In each inner fit, from its last point within a share of its last stage to its end."""

    def __init__(self, watched: list[pd.DataFrame], share: float, independent: int) -> None:
        columns = ["epoch", "loss", *SMALLEST_CHANGE]
        values = [own[columns].to_numpy(float) for own in watched]
        self.first = pd.DataFrame([own[max(int(share * len(own)) - 1, 0)] for own in values], columns=columns)
        self.last = pd.DataFrame([own[-1] for own in values], columns=columns)
        self._changes, self._independent = self.last - self.first, independent

    def mean(self, column: str) -> float:
        return float(self._changes[column].mean())

    def is_clear(self, column: str, sign: int) -> bool:
        changes = self._changes[column]
        noise = stdtrit(len(changes) - 1, 0.975) * changes.std() / np.sqrt(self._independent)
        return bool(sign * changes.mean() > max(noise, SMALLEST_CHANGE[column]))

    def as_diagnosis(self, verdict: Verdict) -> Diagnosis:
        first, last = (round(points["epoch"].median()) for points in (self.first, self.last))
        return Diagnosis(verdict, first, last, self.mean("score"), self.mean("held_out_loss"))


def _learnt_nothing(curves: pd.DataFrame, held_out_loss: float, class_shares: np.ndarray) -> bool:
    """The last stage's loss hardly fell, and the held-out loss is that of a guess, by the classes' shares or evenly."""
    stages = curves.groupby(["repeat", "outer"])["stage"].transform("last")
    losses = curves[curves["stage"] == stages].groupby(["repeat", "outer"])["loss"]
    flat = losses.last().mean() > losses.first().mean() - HARDLY * abs(losses.first().mean())
    informed, even = -(class_shares * np.log(class_shares)).sum(), np.log(len(class_shares))
    return bool(flat and (1 - HARDLY) * informed < held_out_loss < (1 + HARDLY) * even)
