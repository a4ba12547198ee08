"""Each outer model's loss through its training, and what the inner folds' held-out curves say of that training."""

from collections import defaultdict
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
FALSE_ALARMS = 0.025  # the chance that noise alone gives a verdict, for each verdict
_COLUMNS = ("epoch", "loss", *SMALLEST_CHANGE)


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


def diagnose(
    inner_curves: pd.DataFrame, curves: pd.DataFrame, class_shares: np.ndarray, *, shared: bool
) -> Diagnosis | None:
    """Of one arm. None where too few inner fits were watched for long enough to tell a trend from noise."""
    values, fits = inner_curves[list(_COLUMNS)].to_numpy(float), inner_curves.groupby(["repeat", "outer", "inner"])
    one_split = inner_curves["inner"].nunique() == 1
    # Other outer folds and repeats score the same patients again, so only the folds of one division are independent.
    divisions: defaultdict[object, defaultdict[object, list[np.ndarray]]] = defaultdict(lambda: defaultdict(list))
    for (repeat, outer, inner), rows in fits.indices.items():
        if len(rows) > 1:
            division, fold = ((), repeat) if one_split else (repeat if shared else (repeat, outer), inner)
            divisions[division][fold].append(values[rows])
    watched = [list(folds.values()) for folds in divisions.values() if len(folds) > 1]
    if not watched:
        return None
    late = _Change(watched, LATE, FALSE_ALARMS)
    if late.is_clear("score", +1):
        return late.as_diagnosis("still improving")
    earlier = [_Change(watched, share, FALSE_ALARMS / len(EARLIER)) for share in EARLIER]
    learning = [change for change in earlier if change.mean["loss"] < 0]
    if fallen := [change for change in learning if change.is_clear("score", -1)]:
        return min(fallen, key=lambda change: change.mean["score"]).as_diagnosis("overfitted")
    if _learnt_nothing(curves, late.last["held_out_loss"], class_shares):
        return late.as_diagnosis("underfitted")
    if risen := [change for change in learning if change.is_clear("held_out_loss", +1)]:
        return max(risen, key=lambda change: change.mean["held_out_loss"]).as_diagnosis("overconfident")
    return late.as_diagnosis("no clear trend")


class _Change:
    """In each inner fit, from its last point within a share of its last stage to its end."""

    def __init__(self, watched: list[list[list[np.ndarray]]], share: float, false_alarms: float) -> None:
        """`watched` has, for each division of the patients and each of its folds, the points of the fits it scored."""
        ends = [
            np.array([np.mean([own[[max(int(share * len(own)) - 1, 0), -1]] for own in fits], 0) for fits in folds])
            for folds in watched
        ]
        first, last = np.concatenate(ends).mean(axis=0)
        variance = np.mean([(folds[:, 1] - folds[:, 0]).var(axis=0, ddof=1) / len(folds) for folds in ends], axis=0)
        noise = stdtrit(sum(len(folds) - 1 for folds in ends), 1 - false_alarms) * np.sqrt(variance)
        self.first, self.last, self.mean, self._noise = (
            dict(zip(_COLUMNS, one.tolist(), strict=True)) for one in (first, last, last - first, noise)
        )

    def is_clear(self, column: str, sign: int) -> bool:
        return bool(sign * self.mean[column] > max(self._noise[column], SMALLEST_CHANGE[column]))

    def as_diagnosis(self, verdict: Verdict) -> Diagnosis:
        epochs = round(self.first["epoch"]), round(self.last["epoch"])
        return Diagnosis(verdict, *epochs, self.mean["score"], self.mean["held_out_loss"])


def _learnt_nothing(curves: pd.DataFrame, held_out_loss: float, class_shares: np.ndarray) -> bool:
    """The last stage's loss hardly fell, and the held-out loss is that of a guess, by the classes' shares or evenly."""
    stages = curves.groupby(["repeat", "outer"])["stage"].transform("last")
    losses = curves[curves["stage"] == stages].groupby(["repeat", "outer"])["loss"]
    flat = losses.last().mean() > losses.first().mean() - HARDLY * abs(losses.first().mean())
    informed, even = -(class_shares * np.log(class_shares)).sum(), np.log(len(class_shares))
    return bool(flat and (1 - HARDLY) * informed < held_out_loss < (1 + HARDLY) * even)
