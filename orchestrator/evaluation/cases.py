"""What a report is made from: the held-out cases, and each method's predictions for them."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from orchestrator.storage.tables import CASE, probability_columns
from orchestrator.study.report_settings import ReportSettings

ARM = ["method", "fraction"]  # the columns that name an arm
CASE_COLUMNS = ["repeat", "outer", *CASE]


@dataclass(frozen=True, eq=False)
class Cases:
    rows: pd.DataFrame  # CASE_COLUMNS: one row for each held-out sample of each repeat
    classes: list[str]
    positive: int | None

    @classmethod
    def in_order(cls, rows: pd.DataFrame, classes: list[str], positive: str | None) -> "Cases":
        ordered = rows[CASE_COLUMNS].sort_values(["repeat", "outer", "sample"], ignore_index=True)
        return cls(ordered, classes, None if positive is None else classes.index(positive))

    @cached_property
    def labels(self) -> np.ndarray:
        return pd.Index(self.classes).get_indexer(self.rows["label"])

    @cached_property
    def patients(self) -> np.ndarray:
        """Each row's patient as a number from 0."""
        return pd.factorize(self.rows["patient"], sort=True)[0]

    @property
    def patient_count(self) -> int:
        return int(self.patients.max()) + 1

    @cached_property
    def folds(self) -> dict[tuple[int, int], np.ndarray]:
        """The rows of each (repeat, outer)."""
        return dict(sorted(self.rows.groupby(["repeat", "outer"]).indices.items()))

    @cached_property
    def distinct_folds(self) -> np.ndarray:
        """A number for each fold, equal where repeats test the very same patients."""
        seen: dict[bytes, int] = {}
        members = (np.unique(self.patients[rows]).tobytes() for rows in self.folds.values())
        return np.array([seen.setdefault(patients, len(seen)) for patients in members])

    @property
    def repeats(self) -> int:
        return len({repeat for repeat, _ in self.folds})

    @cached_property
    def pooled(self) -> "Cases":
        """The same rows with each repeat's folds merged."""
        return replace(self, rows=self.rows.assign(outer=0))

    def take(self, rows: np.ndarray) -> "Cases":
        return replace(self, rows=self.rows.iloc[rows].reset_index(drop=True))

    def align(self, predictions: pd.DataFrame) -> np.ndarray:
        """One arm's `p_<class>` columns in the order of these cases; NaN where it has no prediction."""
        matched = self.rows.merge(predictions, on=CASE_COLUMNS, how="left", validate="one_to_one")
        return probabilities_of(matched, self.classes)

    def arm_with_ties(self, method: str, fraction: float, probabilities: np.ndarray) -> "Arm":
        """For probabilities that may tie, as rounded ones do: the classes' alphabetical order must not decide."""
        if (positive := self.positive) is None:
            return Arm(method, fraction, probabilities)
        detected = probabilities[:, positive] >= probabilities[:, 1 - positive]
        return Arm(method, fraction, probabilities, np.where(detected, positive, 1 - positive))


def probabilities_of(predictions: pd.DataFrame, classes: list[str]) -> np.ndarray:
    return np.column_stack([predictions[column].to_numpy(float) for column in probability_columns(classes)])


@dataclass(frozen=True, eq=False)
class Arm:
    """One method at one label fraction. Its rows are those of its `Cases`."""

    method: str
    fraction: float
    probabilities: np.ndarray
    at_threshold: np.ndarray | None = None  # the classes chosen, where not by the largest probability
    decided: "Arm | None" = None  # the same arm after the calibration and threshold of its inner predictions
    thresholds: tuple[float, ...] = ()

    @cached_property
    def chosen(self) -> np.ndarray:
        return self.probabilities.argmax(1) if self.at_threshold is None else self.at_threshold

    @cached_property
    def complete(self) -> bool:
        return bool(np.isfinite(self.probabilities).all())

    def take(self, rows: np.ndarray) -> "Arm":
        return Arm(self.method, self.fraction, self.probabilities[rows], self.chosen[rows])


@dataclass(frozen=True)
class Unfinished:
    """How far a run has come, in outer fits."""

    predicted: int
    planned: int
    broken: int  # failed or diverged


@dataclass(frozen=True, eq=False)
class Results:
    """All the predictions that one report is about, wherever they came from."""

    cases: Cases
    arms: list[Arm]  # all that were planned, finished or not
    baseline: str
    samples: pd.DataFrame  # the user's other columns, indexed by sample
    settings: ReportSettings
    metric: str = "auroc"
    seed: int = 0
    test_to_train: float | None = None  # the folds' size ratio; None where folds cannot carry a test
    unfinished: Unfinished | None = None
    inner_choice: list[Arm] = field(default_factory=list)  # the method chosen on inner folds, at each fraction
    answers: pd.DataFrame | None = None  # the readers'

    @property
    def methods(self) -> list[str]:
        return list(dict.fromkeys(arm.method for arm in self.arms))

    @property
    def fractions(self) -> list[float]:
        return sorted({arm.fraction for arm in self.arms})

    @property
    def leading_arms(self) -> list[Arm]:
        """The finished arms at the largest fraction that has any. The headline and the figures are about these."""
        finished = [arm for arm in self.arms if arm.complete]
        largest = max((arm.fraction for arm in finished), default=None)
        return [arm for arm in finished if arm.fraction == largest]

    @property
    def main_metrics(self) -> list[str]:
        return list(dict.fromkeys([self.metric, "auroc", "auprc", "accuracy", "f1_weighted"]))

    def arm(self, method: str, fraction: float) -> Arm | None:
        return next((arm for arm in self.arms if (arm.method, arm.fraction) == (method, fraction)), None)
