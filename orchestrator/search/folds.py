"""The fold plan: which patients are held out where, and whose labels each fraction uses."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from data_prep.errors import InputError
from data_prep.manifest.parts import PARTS
from orchestrator.hashing import digest, seed_from
from orchestrator.search.own_folds import own_folds
from orchestrator.storage.tables import CASE
from orchestrator.study.schema import DEFAULT_OUTER_FOLDS, Study

REDRAWS = 20


@dataclass(frozen=True, eq=False)
class Split:
    """The rows that one fit trains on, and the groups of rows that it predicts, by fold name."""

    repeat: int
    train: np.ndarray
    held_out: dict[str, np.ndarray]
    withheld: np.ndarray = field(default_factory=lambda: np.empty(0, int))  # rows that all labels would add to `train`


InnerFolds = list[tuple[Split, str]]  # each with the name of the held-out group that scores it


class FoldPlan:
    """One repeat's folds. A split's rows depend on no label or pixel of the outer fold that it serves.

    `units` are the audit's, one a sample. Patients who share a unit are one patient throughout.
    """

    def __init__(self, samples: pd.DataFrame, study: Study, repeat: int, units: Sequence[str] | None = None) -> None:
        self.repeat = repeat
        self.settings = study.folds
        self._seed = (study.seed, repeat)
        self.units = np.array(samples["patient"] if units is None else units, str)
        joined = (self.units != samples["patient"].to_numpy(dtype=str)).any()
        self._counting = " Patients joined by near copies count as one." if joined else ""
        self.names: list[str] = []  # of the user's own folds
        self._labels = samples["label"].to_numpy(dtype=str)
        self._classes = np.unique(self._labels)
        self._splits: dict[tuple[float, tuple[int, ...], bool], Split] = {}
        if "fold" in samples:
            self.fold, self.names = own_folds(samples, self.units, study)
        elif study.folds.split == "column":
            raise InputError("`folds.split: column` needs a `fold` column: name yours with `columns: {fold: HEADER}`.")
        elif study.folds.split:
            self.fold = self._single_split(study.folds.split)
        else:
            everyone, count = np.arange(len(samples)), study.folds.outer or DEFAULT_OUTER_FOLDS
            self._require_patients(everyone, count, "outer folds")
            self.fold = self._draw(everyone, count, "outer folds")
        self.outer_folds = [0] if study.folds.split else list(range(self.fold.max() + 1))
        self.min_fraction = self._min_fractions(study.label_fractions)

    def name_of(self, outer: int) -> str:
        return repr(self.names[outer]) if self.names else str(outer)

    def outer_split(self, outer: int | None, fraction: float) -> Split:
        """Train on every other fold's kept patients and predict the whole fold. None holds nothing out."""
        split = self._without(() if outer is None else (outer,), fraction, whole=True)
        self._require_classes(split.train, f"the training folds at label fraction {fraction:g}")
        for name, rows in split.held_out.items():
            where = "the test part" if self.settings.split else f"outer fold {self.name_of(int(name))}"
            self._require_classes(rows, where)
        return split

    def inner_folds(self, outer: int | None, fraction: float) -> InnerFolds:
        """The folds that choose settings for an outer fold or, with None, for a model of all patients."""
        if outer is None:
            folds = [(self.outer_split(other, fraction), str(other)) for other in self.outer_folds]
        elif self.settings.split:
            kept = self._kept(fraction)
            train, validation = (np.flatnonzero(kept & (self.fold == part)) for part in (2, 1))
            withheld = np.flatnonzero(~kept & (self.fold == 2))
            folds = [(Split(self.repeat, train, {"validation": validation}, withheld), "validation")]
        elif self.settings.inner == "shared":
            if len(self.outer_folds) < 3:
                raise InputError("`inner: shared` needs at least 3 outer folds, and there are 2: set `inner: 2`.")
            others = [other for other in self.outer_folds if other != outer]
            folds = [(self._without((outer, other), fraction, whole=False), str(other)) for other in others]
        else:
            whole = self.outer_split(outer, fraction)
            rows = whole.train
            what = f"inner folds of outer fold {outer} at label fraction {fraction:g}"
            self._require_patients(rows, self.settings.inner, what.replace(str(outer), self.name_of(outer), 1))
            inner = self._draw(rows, self.settings.inner, what)
            names = [f"{outer}/{index}" for index in range(self.settings.inner)]
            # Dealt out in turn, as their labels may decide nothing.
            dealt = [np.delete(whole.withheld, np.s_[index :: len(names)]) for index in range(len(names))]
            folds = [
                (Split(self.repeat, rows[inner != index], {name: rows[inner == index]}, dealt[index]), name)
                for index, name in enumerate(names)
            ]
        for split, name in folds:
            shown = self.name_of(int(name)) if name.isdecimal() else name
            self._require_classes(split.held_out[name], f"inner fold {shown} at label fraction {fraction:g}")
            self._require_classes(split.train, f"the training part of inner fold {shown} at fraction {fraction:g}")
        return folds

    def _kept(self, fraction: float) -> np.ndarray:
        return self.min_fraction <= fraction

    def _without(self, folds: Sequence[int], fraction: float, *, whole: bool) -> Split:
        key = (fraction, tuple(sorted(folds)), whole)
        if key not in self._splits:
            kept = self._kept(fraction)
            held_out = {str(fold): np.flatnonzero((self.fold == fold) & (kept | whole)) for fold in key[1]}
            rest = np.flatnonzero(~np.isin(self.fold, folds))
            self._splits[key] = Split(self.repeat, rest[kept[rest]], held_out, rest[~kept[rest]])
        return self._splits[key]

    def _patients_with(self, label: str, rows: np.ndarray) -> int:
        return len(np.unique(self.units[rows][self._labels[rows] == label]))

    def _require_classes(self, rows: np.ndarray, where: str) -> None:
        for label in np.setdiff1d(self._classes, self._labels[rows]):
            mend = "Give that fold's rows the name of another fold, use" if self.names else "Use fewer folds or"
            in_all = self._patients_with(label, np.arange(len(self._labels)))
            raise InputError(
                f"Class '{label}' has {in_all} patients in all and 0 in {where}, which needs at least 1."
                f"{self._counting} {mend} a larger label fraction, or merge the class into another."
            )

    def _require_patients(self, rows: np.ndarray, count: int, what: str) -> None:
        for label in self._classes:
            if (patients := self._patients_with(label, rows)) < count:
                raise InputError(
                    f"Class '{label}' has {patients} patients for the {count} {what}, and each fold needs one."
                    f"{self._counting} Use fewer {'inner ' * bool(self.names)}folds or a larger label fraction, "
                    "or merge the class into another."
                )

    def _draw(self, rows: np.ndarray, count: int, what: str) -> np.ndarray:
        from sklearn.model_selection import StratifiedGroupKFold

        labels, fold = self._labels[rows], np.empty(len(rows), int)
        # The splitter is greedy, and can leave a fold without a rare class although there are patients enough.
        for attempt in range(REDRAWS):
            splitter = StratifiedGroupKFold(count, shuffle=True, random_state=seed_from(*self._seed, what, attempt))
            for index, (_, held_out) in enumerate(splitter.split(rows, labels, self.units[rows])):
                fold[held_out] = index
            if len(set(zip(fold, labels, strict=True))) == count * len(self._classes):
                break
        return fold

    def _ranking(self, rows: np.ndarray, purpose: str, seed: tuple[int, int] | None = None) -> tuple[np.ndarray, int]:
        """Each row's patient's rank, such that every head of the ranking holds each mix of labels in proportion."""
        labels = defaultdict(set)
        for patient, label in zip(self.units[rows], self._labels[rows], strict=True):
            labels[patient].add(label)
        lot = {patient: digest(*(seed or self._seed), purpose, patient) for patient in labels}
        strata = defaultdict(list)
        for patient in sorted(labels, key=lot.__getitem__):
            strata[frozenset(labels[patient])].append(patient)
        spread = sorted(
            ((index + 0.5) / len(stratum), lot[patient], patient)
            for stratum in strata.values()
            for index, patient in enumerate(stratum)
        )
        rank = {patient: index for index, (_, _, patient) in enumerate(spread)}
        return np.array([rank[patient] for patient in self.units[rows]], int), len(rank)

    def _single_split(self, shares: tuple[float, float, float]) -> np.ndarray:
        """Every repeat has the same test part, and validates on the next slice of the other patients."""
        rank, patients = self._ranking(np.arange(len(self._labels)), "split", (self._seed[0], 0))
        ends = np.cumsum(shares[::-1]) / sum(shares) * patients
        tested, validated = np.bincount(np.searchsorted(ends, np.arange(patients) + 0.5), minlength=2)[:2]
        others = rank >= tested
        rank[others] = tested + (rank[others] - tested - self.repeat * validated) % (patients - tested)
        return np.searchsorted(ends, rank + 0.5)

    def _min_fractions(self, fractions: list[float]) -> np.ndarray:
        smallest = np.ones(len(self.fold))
        for fold in np.unique(self.fold):
            rows = np.flatnonzero(self.fold == fold)
            rank, patients = self._ranking(rows, f"fractions of fold {fold}")
            for fraction in sorted(fractions, reverse=True):
                smallest[rows[rank + 0.5 <= fraction * patients + 1e-9]] = fraction
        return smallest


def plan_folds(samples: pd.DataFrame, study: Study, units: Sequence[str] | None = None) -> list[FoldPlan]:
    return [FoldPlan(samples, study, repeat, units) for repeat in range(study.folds.repeats)]


def folds_table(samples: pd.DataFrame, plans: Sequence[FoldPlan]) -> pd.DataFrame:
    tables = []
    for plan in plans:
        table = samples[CASE].assign(outer=plan.fold, min_fraction=plan.min_fraction, unit=plan.units)
        if plan.names and not plan.settings.split:
            table["fold"] = np.array(plan.names)[plan.fold]
        if plan.settings.split:
            table["part"] = np.array(PARTS)[plan.fold]
            table["outer"] = table["outer"].astype("Int64").where(plan.fold == 0)
        tables.append(table.assign(repeat=plan.repeat))
    return pd.concat(tables)
