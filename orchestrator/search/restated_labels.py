"""Whether a column gives the label away. It can only refuse a study, so no label reaches a model through it.

A strong predictor still makes mistakes. A column is refused where it makes next to none, on so many patients that
chance is no explanation.
"""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from data_prep.manifest.headers import header_key
from data_prep.manifest.naming import label_key
from trainables.linear.cells import GAP, is_word

CHANCE = math.log(1e-10)  # about 20 patients a class, all told apart: an honest predictor can manage fewer
CHANCE_OF_RECODING = math.log(0.01)  # 5 a class, where the column has just one value for each class
FEWEST_PATIENTS = 10  # on each side
# Slips of typing that a copy may have: this share of the rows beyond the first 50, and of the smaller side.
SLIPS, SLIPS_FREE_ROWS, SLIPS_OF_SMALLER_SIDE = 0.02, 50, 0.05
# A rating from which the label was made: its top grades hold most of the positive class, and none of many others.
MOST_GRADES, MOST_OF_A_CLASS, MANY_OTHERS = 10, 2 / 3, 300
# By its values alone, a record of the diagnosis may look like a good rating. Its header tells them apart.
OF_THE_DIAGNOSIS = re.compile(
    r"(^|_)(verifi|confirm|interpretation|impression|conclusion|diagnosis|dx(_|$)|histo(patho)?log|patholog|biops)"
)
CHANCE_UNDER_SUCH_A_HEADER = math.log(1e-6)


@dataclass(frozen=True)
class _Rows:
    """Rows of one column, as one class against the rest."""

    values: np.ndarray
    inside: np.ndarray  # of that class
    patients: np.ndarray

    def where(self, kept: np.ndarray) -> "_Rows":
        return _Rows(self.values[kept], self.inside[kept], self.patients[kept])

    @property
    def sides(self) -> tuple[int, int]:
        """Patients, since one patient's rows are no separate evidence."""
        return len(np.unique(self.patients[self.inside])), len(np.unique(self.patients[~self.inside]))

    @property
    def slips_allowed(self) -> int:
        smaller = min(self.inside.sum(), (~self.inside).sum())
        return max(0, int(min(SLIPS * (len(self.inside) - SLIPS_FREE_ROWS), SLIPS_OF_SMALLER_SIDE * smaller)))

    @property
    def chance_of_parting(self) -> float:
        """The logarithm of the chance that shuffled labels would fall on two given sides."""
        inside, outside = self.sides
        return math.log(2) + math.lgamma(inside + 1) + math.lgamma(outside + 1) - math.lgamma(inside + outside + 1)

    def tally(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each row's value as a rank, then for each value its rows inside and outside the class."""
        ranks = np.unique(self.values, return_inverse=True)[1]
        return ranks, np.bincount(ranks, self.inside), np.bincount(ranks, ~self.inside)

    def told_by_threshold(self) -> bool:
        if not len(self.values):
            return False
        _, inside, outside = self.tally()
        wrong = np.cumsum(inside) + outside.sum() - np.cumsum(outside)
        if min(wrong.min(), len(self.values) - wrong.max()) > self.slips_allowed:
            return False
        return min(self.sides) >= FEWEST_PATIENTS and self.chance_of_parting < CHANCE

    def owners(self, ranks: np.ndarray) -> np.ndarray:
        """How many patients have each value. One that only one has is right by default, and so is no evidence."""
        return np.bincount(np.unique(ranks * (self.patients.max() + 1) + self.patients) // (self.patients.max() + 1))

    def told_by_value(self) -> bool:
        ranks, inside, outside = self.tally()
        if np.minimum(inside, outside).sum() > self.slips_allowed:
            return False
        owners = self.owners(ranks)
        shared = self.where(owners[ranks] > 1).sides
        if min(shared) < FEWEST_PATIENTS or any(
            2 * some < every for some, every in zip(shared, self.sides, strict=True)
        ):
            return False
        share, sizes = shared[0] / sum(shared), owners[owners > 1]
        return bool(np.logaddexp(sizes * math.log(share), sizes * math.log1p(-share)).sum() < CHANCE)


class Outcome:
    """A cohort's labels, to hold columns against."""

    def __init__(self, labels: pd.Series, patients: pd.Series, positive: str | None) -> None:
        self.patients, self._positive = pd.factorize(patients)[0], positive
        self._labels, self._classes = pd.factorize(labels, sort=True)

    def restated_by(self, texts: np.ndarray, cells: np.ndarray) -> str | None:
        """How the column restates the label, in the words that follow its name in a message."""
        how = next(self._findings(texts, cells), None)
        return how and f"restates the label: {how}. A model that read it would be scored on the answer"

    def recorded_by(self, header: str, cells: np.ndarray) -> str | None:
        """Such as how a diagnosis was confirmed: its header says so, and some of its values settle a class."""
        names = cells["name"]
        if not OF_THE_DIAGNOSIS.search(header_key(header)):
            return None
        if len(np.unique(names)) > MOST_GRADES and not is_word(cells).any():
            return None  # a measurement, such as age at diagnosis
        for number, name in enumerate(self._classes):
            rows = _Rows(names, self._labels == number, self.patients)
            ranks, _, outside = rows.tally()
            owners = rows.owners(ranks)
            settled = rows.where(((outside == 0) & (owners > 1))[ranks]).sides[0]
            if settled * math.log(rows.sides[0] / sum(rows.sides)) < CHANCE_UNDER_SUCH_A_HEADER:
                return (
                    f"restates the label: its header speaks of the diagnosis, and {settled:,} patients have a value "
                    f"that only {name!r} has. Remove it from the list or, if it is known beforehand, rename it"
                )
        return None

    def _findings(self, texts: np.ndarray, cells: np.ndarray) -> Iterator[str]:
        names, given, numeric = cells["name"], cells["name"] != GAP, not is_word(cells).any()
        if self._is_recoding(texts, names, np.ones_like(given)) or self._is_recoding(texts, names, given):
            yield "it has one value for each class"
        for number, name in enumerate(self._classes):
            inside = self._labels == number
            rows = _Rows(names, inside, self.patients)
            if self._filled_for_class_alone(rows, given):
                yield f"it is filled in only for {name!r}"
            if self._positive not in (None, name):
                continue  # with two classes, the tests below come out the same for both
            if _Rows(given, inside, self.patients).told_by_threshold():
                yield f"whether it is filled in tells {name!r} from the rest"
            if numeric and _Rows(cells["number"], inside, self.patients).where(given).told_by_threshold():
                yield f"one threshold on it tells {name!r} from the rest"
            if rows.told_by_value() or rows.where(given).told_by_value():
                yield f"its value tells {name!r} from the rest"
            if name == self._positive and (grades := self._grades_of_class_alone(rows)):
                shown = ", ".join(sorted(repr(texts[row]) for row in grades))
                yield f"most rows of {name!r} have {shown}, and no other row has"

    def _is_recoding(self, texts: np.ndarray, names: np.ndarray, kept: np.ndarray) -> bool:
        texts, names, labels, patients = texts[kept], names[kept], self._labels[kept], self.patients[kept]
        firsts = np.unique(labels, return_index=True)[1]
        if len(set(names[firsts])) < len(self._classes) or (names != names[firsts][labels]).any():
            return False
        keys = [label_key(text) for text in texts[firsts]]
        if keys == [label_key(name) for name in self._classes] and not all(map(str.isdecimal, keys)):
            return True
        chances = (_Rows(names, labels == one, patients).chance_of_parting for one in range(len(firsts)))
        return min(chances) < CHANCE_OF_RECODING

    def _filled_for_class_alone(self, rows: _Rows, given: np.ndarray) -> bool:
        """As a tumour's grade is. A column of one value, such as a tick for a sign, is a finding and no gap."""
        if not rows.inside[given].all() or len(np.unique(rows.values[given])) < 2:
            return False
        (filled, _), (inside, outside) = rows.where(given).sides, rows.sides
        unlikely = filled * math.log(inside / (inside + outside)) < CHANCE
        return 2 * filled >= inside and min(filled, outside) >= FEWEST_PATIENTS and unlikely

    def _grades_of_class_alone(self, rows: _Rows) -> list[int]:
        """A row of each such grade."""
        ranks, inside, outside = rows.tally()
        if len(inside) > MOST_GRADES or inside[outside == 0].sum() < MOST_OF_A_CLASS * inside.sum():
            return []
        own, others = rows.sides
        if not FEWEST_PATIENTS <= own <= others or others < MANY_OTHERS:
            return []
        return [int(np.argmax(ranks == grade)) for grade in np.flatnonzero(outside == 0)]
