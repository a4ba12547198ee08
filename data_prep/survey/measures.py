"""What a cohort's files hold: every header, and the pixels of a few. No label is read."""

import math
import os
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeVar

import numpy as np

from data_prep.errors import InputError
from data_prep.manifest.marks import Mark
from data_prep.memory_budget import MemoryBudget, Reserve, explaining_shortage
from data_prep.readers.reading import Header, read_header, read_picture, read_volume
from data_prep.sampling.intensity import limits_of, looks_like
from data_prep.sampling.masks import VolumeMask, picture_mask, volume_mask
from data_prep.sampling.samples import Look
from data_prep.settings import Kind, Rule

MOST_SCANS, MOST_MASKS, FEWEST = 48, 240, 4
MOST_CELLS = 500_000_000  # voxels or pixels decoded for one column, unless FEWEST files hold more
PERCENTILES = Rule.model_validate("percentiles")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Values:
    """Of one file."""

    look: Look
    limits: tuple[float, float]  # the usual percentiles, padding aside
    is_binary: bool
    has_own_window: bool  # as a picture of 8 bits has, and a DICOM still


class Measures:
    """Of the files in one column, each under the number of its first row. Oddities are added to `outliers`."""

    def __init__(self, files: Mapping[int, Path], outliers: dict[int, list[str]], prefix: str = "") -> None:
        self._files, self._outliers, self._prefix = files, outliers, prefix
        self._memory = MemoryBudget()
        headers = self._each(files, lambda row, _: read_header(self._existing(row)))
        self.kind: Kind = commonest((header.kind for header in headers.values()), "volume")
        self.headers: dict[int, Header] = {row: own for row, own in headers.items() if own.kind == self.kind}
        for row in headers.keys() - self.headers.keys():
            self.note(row, f"it is not one of the {self.kind}s")

    def note(self, row: int, oddity: str) -> None:
        self._outliers.setdefault(row, []).append(self._prefix + oddity)

    def masks(self, files: Mapping[int, Path]) -> dict[int, VolumeMask | None]:
        """None for an empty one."""
        return self._each(
            self._spread(MOST_MASKS), lambda row, reserve: volume_mask(Mark(row, files[row], (), ()), reserve)
        )

    def outlines(self, files: Mapping[int, Path]) -> dict[int, np.ndarray | None]:
        """The height and width, in pixels, of what pictures' masks mark. None for an empty one."""

        def extent(row: int, _: Reserve) -> np.ndarray | None:
            height, width = self.headers[row].shape
            mask = picture_mask(Mark(row, files[row], (), ()), (width, height))
            return None if mask is None else np.array([np.ptp(np.flatnonzero(mask.any(axis))) + 1 for axis in (1, 0)])

        rows = [row for row in self.headers if row in files]
        return self._each(self._spread(MOST_MASKS, rows), extent) if rows else {}

    def values(self, centres: Mapping[int, np.ndarray], field: np.ndarray | None) -> dict[int, Values]:
        """Of whole files; or, given `centres` in mm, of the `field` around each."""
        rows = self._spread(MOST_SCANS, [row for row in self.headers if row in centres] or self.headers)
        if self.kind == "image":
            return self._each(rows, self._picture_values)
        return self._each(rows, partial(self._volume_values, centres, field))

    def _volume_values(
        self, centres: Mapping[int, np.ndarray], field: np.ndarray | None, row: int, reserve: Reserve
    ) -> Values:
        volume = read_volume(self._files[row], reserve=reserve)
        part = volume.voxels
        if row in centres and field is not None:
            middle, reach = volume.indices(centres[row]), field / volume.spacing / 2
            part = part[
                tuple(map(slice, (middle - reach).clip(0).astype(int), (middle + reach + 1).clip(0).astype(int)))
            ]
        if not part.size:
            raise InputError("its mark lies outside it")
        return Values(looks_like(volume), limits_of(PERCENTILES, part, volume.padding), _is_binary(part), False)

    def _picture_values(self, row: int, reserve: Reserve) -> Values:
        picture = read_picture(self._files[row], reserve)
        values = picture.values
        look: Look = "ct" if picture.modality == "CT" else "other"
        has_own_window = values.dtype == np.uint8 or picture.modality is not None
        return Values(look, limits_of(PERCENTILES, values), _is_binary(values), has_own_window)

    def _spread(self, most: int, rows: Iterable[int] | None = None) -> list[int]:
        """Evenly through the files in order of their names, so that the order of the rows does not matter."""
        ordered = sorted(rows or self.headers, key=self._files.__getitem__)
        cells = np.mean([math.prod(self.headers[row].shape) for row in ordered])
        count = min(len(ordered), most, max(FEWEST, int(MOST_CELLS / cells)))
        return [ordered[place] for place in np.linspace(0, len(ordered) - 1, count).round().astype(int)]

    def _existing(self, row: int) -> Path:
        if not os.path.exists(self._files[row]):  # noqa: PTH110 (Path.exists raises on an overlong name)
            raise InputError("it does not exist")
        return self._files[row]

    def _each(self, rows: Iterable[int], work: Callable[[int, Reserve], Result]) -> dict[int, Result]:
        results = {}
        for row in rows:
            with explaining_shortage(str(self._files[row])), self._memory.for_one_scan() as reserve:
                try:
                    results[row] = work(row, reserve)
                except InputError as error:
                    self.note(row, str(error))
        return results


def commonest(values: Iterable[Result], default: Result) -> Result:
    counts = Counter(values)
    return max(counts, key=lambda value: (counts[value], str(value)), default=default)


def _is_binary(values: np.ndarray) -> bool:
    low, high = values.min(), values.max()
    return not any(((plane > low) & (plane < high)).any() for plane in values.T)
