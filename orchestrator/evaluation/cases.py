"""What a report is made from: the held-out cases, and each method's predictions for them."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from orchestrator.evaluation.probabilities import choose, log_odds
from orchestrator.storage.tables import CASE, probability_columns
from orchestrator.study.report_settings import ReportSettings

ARM = ["method", "fraction"]  # the columns that name an arm
CASE_COLUMNS = ["repeat", "outer", *CASE]


@dataclass(frozen=True, eq=False)
class Cases:
    rows: pd.DataFrame  # CASE_COLUMNS and perhaps `unit`: one row for each held-out sample of each repeat
    classes: list[str]
    positive: int | None

    @classmethod
    def in_order(cls, rows: pd.DataFrame, classes: list[str], positive: str | None) -> "Cases":
        ordered = rows.filter([*CASE_COLUMNS, "unit"]).sort_values(["repeat", "outer", "sample"], ignore_index=True)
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

    @property
    def units(self) -> np.ndarray:
        """What each row is resampled with, as a number from 0: its patient, or all that near copies join."""
        return self._numbered_units[0]

    @property
    def unit_names(self) -> pd.Index:
        return self._numbered_units[1]

    @property
    def unit_count(self) -> int:
        return len(self.unit_names)

    @cached_property
    def _numbered_units(self) -> tuple[np.ndarray, pd.Index]:
        return pd.factorize(self.rows["unit" if "unit" in self.rows else "patient"], sort=True)

    @cached_property
    def class_sizes(self) -> tuple[np.ndarray, np.ndarray]:
        """For each class, how many units have a sample of it, and how many have a sample of another."""
        has = np.zeros((self.unit_count, len(self.classes)), bool)
        has[self.units, self.labels] = True
        return has.sum(0), (has.sum(1, keepdims=True) > has).sum(0)

    @cached_property
    def folds(self) -> dict[tuple[int, int], np.ndarray]:
        """The rows of each (repeat, outer)."""
        repeat, outer = self.rows["repeat"].to_numpy(), self.rows["outer"].to_numpy()
        names = sorted(set(zip(repeat.tolist(), outer.tolist(), strict=True)))
        return {name: np.flatnonzero((repeat == name[0]) & (outer == name[1])) for name in names}

    @cached_property
    def fold_shares(self) -> np.ndarray:
        """How much each fold counts: its share of the patients. They add up to 1 over all repeats."""
        sizes = np.array([len(np.unique(self.patients[rows])) for rows in self.folds.values()])
        return sizes / sizes.sum()

    @property
    def retrained(self) -> bool:
        """Whether each method was trained more than once, so that the spread between its fits can be seen."""
        return len(self.folds) > 1

    @property
    def shared_test_set(self) -> bool:
        """Whether several fits were all tested on the same patients."""
        return self.retrained and not self.distinct_folds.any()

    @cached_property
    def distinct_folds(self) -> np.ndarray:
        """A number for each fold, equal where repeats test the very same patients."""
        seen: dict[bytes, int] = {}
        members = (np.unique(self.patients[rows]).tobytes() for rows in self.folds.values())
        return np.array([seen.setdefault(patients, len(seen)) for patients in members])

    def separate_fits(self, by_fold: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The defined ones of the folds' values, with their shares. Repeats of the very same folds count once."""
        groups = np.arange(len(by_fold)) if self.shared_test_set else self.distinct_folds
        values = np.bincount(groups, by_fold) / np.bincount(groups)
        return values[~np.isnan(values)], np.bincount(groups, self.fold_shares)[~np.isnan(values)]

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

    def arm(self, method: str, fraction: float, probabilities: np.ndarray) -> "Arm":
        return Arm(method, fraction, probabilities, choose(probabilities, self.positive))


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
    def log_odds(self) -> np.ndarray:
        """What samples are ranked by."""
        return log_odds(self.probabilities)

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
