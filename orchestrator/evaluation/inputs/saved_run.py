"""A run folder's files, each read once."""

import json
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from data_prep.cohort.prepared import INDEX_FILE, Cohort
from orchestrator.evaluation.cases import Arm, Cases
from orchestrator.storage.input_copies import input_copy
from orchestrator.storage.records import read_record
from orchestrator.storage.run_folder import STATE_FILE
from orchestrator.storage.run_state import RunState
from orchestrator.storage.tables import COLUMNS, TableName, read_run_table, table_file
from orchestrator.study.ranges import Range


class SavedRun:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.state = RunState.read(folder)
        self.study = self.state.study
        self._tables: dict[TableName, pd.DataFrame] = {}

    @property
    def input_files(self) -> list[Path]:
        """All that decides the report. Fit records are named by a hash of their inputs, which outer_fits.csv lists."""
        tables = [table_file(self.folder, name) for name in COLUMNS]
        readers = [self.readers_file] if self.readers_file else []
        return [self.folder / STATE_FILE, self.folder / "prepared" / INDEX_FILE, *tables, *readers]

    @cached_property
    def readers_file(self) -> Path | None:
        """The folder's copy. Format 1 kept none, and names the user's own file, which may be gone."""
        named = self.study.report.readers
        if copy := self.state.input_files.get(str(named)):
            return input_copy(self.folder, copy)
        return named if named and named.is_file() else None

    @property
    def missing(self) -> list[str]:
        """What the study asks for and the folder cannot give, in words that name no path."""
        if self.study.report.readers and not self.readers_file:
            return ["The readers are not shown: their table is missing. Restore it, and run the study again."]
        return []

    @cached_property
    def cohort(self) -> Cohort | None:
        """None in a folder that was passed on without its patients' pixels."""
        prepared = self.folder / "prepared"
        return Cohort.open(prepared) if (prepared / INDEX_FILE).exists() else None

    def table(self, name: TableName) -> pd.DataFrame:
        if name not in self._tables:
            self._tables[name] = read_run_table(self.folder, name, self.state.classes)
        return self._tables[name]

    def rows_of(self, name: TableName, method: str, fraction: float) -> pd.DataFrame:
        table = self.table(name)
        return table[(table["method"] == method) & (table["fraction"] == fraction)]

    def outer_arrays(
        self, arm: Arm, name: Literal["embeddings", "gradcam"]
    ) -> Iterator[tuple[pd.DataFrame, np.ndarray]]:
        """For each outer fit of the first repeat whose record has this array: its predictions, and the array."""
        predictions = self.rows_of("predictions", arm.method, arm.fraction)
        for fit in self.rows_of("outer_fits", arm.method, arm.fraction).sort_values("outer").itertuples():
            record = read_record(self.folder, fit.key) if fit.repeat == 0 else None
            if record and (array := getattr(record, name)) is not None:
                yield predictions[(predictions["repeat"] == 0) & (predictions["outer"] == fit.outer)], array

    @cached_property
    def cases(self) -> Cases:
        held_out = self.table("folds").dropna(subset="outer").astype({"outer": int})
        return Cases.in_order(held_out, self.state.classes, self.state.positive)

    def candidates(self, method: str, fraction: float) -> pd.DataFrame:
        """An arm's rows of search.csv, with `settings` as dicts."""
        rows = self.rows_of("search", method, fraction)
        chosen = rows["chosen"].astype(str).str.lower() == "true"
        return rows.assign(settings=[json.loads(text) for text in rows["settings"]], chosen=chosen)

    def ranges(self, method: str) -> dict[str, Range]:
        """In the order of the recipe's settings."""
        return {name: one for name, one in self.study.methods[method].settings.items() if isinstance(one, Range)}
