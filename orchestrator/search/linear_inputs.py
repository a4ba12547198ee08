"""The arrays that a study's linear fits read, and the part of them that goes into a fit's key."""

import io
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from data_prep.cohort.prepared import INDEX_FILE, Cohort
from data_prep.files import whole_file
from data_prep.hashing import bytes_digest
from orchestrator.hashing import digest
from orchestrator.search.columns import cells_of
from orchestrator.search.encodings import Encoding, feature_files
from orchestrator.search.folds import Split
from orchestrator.storage.feature_files import FEATURES_FOLDER
from trainables.linear.cells import read_cells


@dataclass(frozen=True, eq=False)
class Inputs:
    arrays: Mapping[str, Path]
    row_hashes: np.ndarray  # of each sample's id, with its pixels and its cells where they are read

    def hash_of(self, split: Split) -> str:
        """Of the rows that the split reads, so that editing a cell leaves all other fits their keys."""
        return digest(
            [bytes_digest(self.row_hashes[rows].tobytes()) for rows in (split.train, *split.held_out.values())]
        )


class LinearInputs:
    def __init__(self, cohort: Cohort, run: Path) -> None:
        self._cohort, self._run = cohort, run
        self.of = cache(self._of)

    def _of(self, encoding: Encoding | None, columns: tuple[str, ...]) -> Inputs:
        cohort, arrays = self._cohort, dict[str, Path]()
        parts = [cohort.samples["sample"].tolist()]
        if encoding:
            arrays |= feature_files(self._run, encoding, cohort)
            parts.append(cohort.pixel_hashes)
        if columns:
            cells = read_cells(cells_of(cohort.samples, columns, cohort.folder / INDEX_FILE))
            arrays["columns"] = self._saved(cells)
            parts.append([bytes_digest(row.tobytes()) for row in cells["name"]])
        return Inputs(arrays, np.array([digest(*row)[:32] for row in zip(*parts, strict=True)], "S32"))

    def _saved(self, cells: np.ndarray) -> Path:
        np.save(buffer := io.BytesIO(), cells)
        content = buffer.getvalue()
        file = self._run / FEATURES_FOLDER / f"{bytes_digest(content)[:32]}.columns.npy"
        if not file.is_file() or file.read_bytes() != content:
            with whole_file(file, private=True) as scratch:
                scratch.write_bytes(content)
        return file
