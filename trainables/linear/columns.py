"""Turns cells into a head's inputs, by rules learnt from training rows alone."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from trainables.linear.cells import GAP, is_word

FEWEST_ROWS = 2  # for a category, or a column's gaps, to get an input
TAIL = 0.05  # the share at each end of a column that does not set its scale
REACH = 3.0  # standard deviations, which a value nears and never passes
SKEWED = 2.0  # how many times as long as the lower tail the upper one is, where a logarithm is taken
FLAG = 2**0.5  # so that two categories lie as far apart as the two values of a standardised yes-or-no column


@dataclass(frozen=True)
class ColumnEncoding:
    """A number becomes one input. A category, or a gap, raises a flag of its own; one never seen raises none."""

    numeric: np.ndarray  # the columns that hold numbers. The next three arrays have an entry for each
    knee: np.ndarray  # above it the scale is logarithmic; 0 for a linear scale
    centre: np.ndarray
    spread: np.ndarray  # infinite where the column never varied
    flag_column: np.ndarray
    flag_name: np.ndarray

    @classmethod
    def learn(cls, cells: np.ndarray) -> Self:
        """From an array of CELL, (rows, columns)."""
        gaps, worded = cells["name"] == GAP, is_word(cells).any(axis=0)
        numeric = np.flatnonzero(~worded & ~gaps.all(axis=0))
        flags = [(column, GAP) for column in numeric[gaps[:, numeric].sum(axis=0) >= FEWEST_ROWS]]
        for column in np.flatnonzero(worded):
            names, counts = np.unique(cells["name"][:, column], return_counts=True)
            flags += [(column, name) for name in names[counts >= FEWEST_ROWS]]
        ordered = np.sort(cells["number"][:, numeric], axis=0)  # gaps last
        knee = _knees(ordered)
        return cls(
            numeric,
            knee,
            *_centres_and_spreads(_unskewed(ordered, knee)),
            np.array([column for column, _ in flags], np.int64),
            np.array([name for _, name in flags], np.uint64),
        )

    @property
    def width(self) -> int:
        return len(self.numeric) + len(self.flag_column)

    def inputs(self, cells: np.ndarray) -> np.ndarray:
        """(rows, width). A missing number counts as the centre."""
        scores = np.nan_to_num((_unskewed(cells["number"][:, self.numeric], self.knee) - self.centre) / self.spread)
        flags = cells["name"][:, self.flag_column] == self.flag_name
        return np.hstack([scores / np.hypot(1, scores / REACH), FLAG * flags])


def _ranked(ordered: np.ndarray, share: float) -> np.ndarray:
    """Each column's value at this share of its sorted numbers, rounded towards the middle."""
    place = share * (np.isfinite(ordered).sum(axis=0) - 1)
    rows = (np.ceil(place) if share < 0.5 else np.floor(place)).astype(int)
    return ordered[rows, np.arange(ordered.shape[1])]


def _knees(ordered: np.ndarray) -> np.ndarray:
    """A tenth of the mean of the smaller positive values, in skewed columns that are never negative."""
    low, middle, high = (_ranked(ordered, share) for share in (TAIL, 0.5, 1 - TAIL))
    knees = np.zeros(ordered.shape[1])
    for column in np.flatnonzero((ordered[0] >= 0) & (high - middle > SKEWED * (middle - low))):
        positive = ordered[ordered[:, column] > 0, column]
        knees[column] = positive[: len(positive) // 2 + 1].mean() / 10
    return knees


def _unskewed(numbers: np.ndarray, knee: np.ndarray) -> np.ndarray:
    return np.where(knee > 0, np.arcsinh(numbers / np.where(knee > 0, knee, 1)), numbers)


def _centres_and_spreads(ordered: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and standard deviation with the tails drawn in, unless only the tails vary."""
    low, high = _ranked(ordered, TAIL), _ranked(ordered, 1 - TAIL)
    drawn_in = np.where(low < high, ordered.clip(low, high), ordered)
    varies = ordered[0] < _ranked(ordered, 1)
    return np.nanmean(drawn_in, axis=0), np.where(varies, np.nanstd(drawn_in, axis=0), np.inf)
