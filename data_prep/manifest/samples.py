"""From a manifest's rows to samples. No pixel is read."""

import os
from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path

import pandas as pd

from data_prep.errors import InputError, listing
from data_prep.manifest.faults import class_faults, faults_between_rows, row_faults
from data_prep.manifest.marks import CROP_ROLES, mark_roles, read_mark
from data_prep.manifest.naming import label_key, usual_spellings
from data_prep.manifest.roles import file_roles, with_role_names
from data_prep.manifest.rows import Row, grouped, named_rows, without_excluded
from data_prep.manifest.source import Channel, Source
from data_prep.manifest.table import read_table
from data_prep.readers.formats import kind_of
from data_prep.settings import DataSettings, Kind

MOST_ROWS = 1_000_000


@dataclass(frozen=True)
class Manifest:
    samples: pd.DataFrame  # all text, sorted by sample: sample, patient, label, region, fold, the user's columns
    classes: list[str]
    positive: str | None
    kind: Kind
    sources: list[Source]  # one for each row of `samples`
    excluded: dict[str, str] = field(default_factory=dict)  # each sample that `exclude` leaves out, with its patient

    @property
    def exclusions(self) -> dict[str, int]:
        """How many samples are left out, and how many patients wholly."""
        if not self.excluded:
            return {}
        gone = set(self.excluded.values()) - set(self.samples.get("patient", ()))
        return {"samples": len(self.excluded), "patients": len(gone)}


def read_manifest(settings: DataSettings, *, for_prediction: bool = False) -> Manifest:
    """The manifest's samples, or one InputError that lists every fault."""
    return manifest_of(read_table(settings.manifest), settings, for_prediction=for_prediction)


def manifest_of(table: pd.DataFrame, settings: DataSettings, *, for_prediction: bool, scans: bool = True) -> Manifest:
    """Without `scans`, the files only give the samples their ids, and are not looked for."""
    table = with_role_names(table, settings, for_prediction=for_prediction)
    if len(table) > MOST_ROWS:
        raise InputError(f"{settings.manifest} has {len(table):,} rows; the limit is {MOST_ROWS:,}.")
    if for_prediction:
        unused = [role for role in ("label", "patient") if role in table and not table[role].any()]
        marks = set(mark_roles(table.columns, settings.kind or "volume")) - set(CROP_ROLES.get(settings.crop or "", ()))
        table = table.drop(columns=[*unused, *marks, "fold"], errors="ignore")
    rows, faults = without_excluded(listed := named_rows(table, settings), settings)
    if not rows:
        raise InputError(f"{settings.manifest} has no samples{' left after `exclude`' * bool(settings.exclude)}.")

    files = {file for row in rows for role, file in row.files(settings).items() if row.cells[role]}
    kinds: dict[Path, Kind | None] = dict.fromkeys(files, settings.kind)
    if scans:
        kinds = {file: kind_of(file) for file in files if os.path.exists(file)}  # noqa: PTH110
    tally = Counter[Kind](sorted(filter(None, kinds.values()))).most_common()
    kind: Kind = settings.kind or ("volume" if settings.regions or not tally else tally[0][0])
    settings.preprocessing(kind)  # refuses settings that do not suit this kind
    for index, row in enumerate(rows):
        own = list(row_faults(row, kinds, kind, settings))
        try:
            mark = read_mark(row.number, row.cells, settings.manifest.parent, kind, settings.crop) if scans else None
            rows[index] = replace(row, mark=mark)
        except InputError as error:
            own.append(str(error))
        faults += [f"row {row.number}: {fault}" for fault in own]
    faults += faults_between_rows([row for row in rows if row.cells["path"]], kind, settings)

    spellings = usual_spellings(row.cells["label"] for row in rows if row.cells.get("label"))
    classes = sorted(spellings.values())
    positive = spellings.get(label_key(settings.positive or "")) if len(classes) == 2 else None
    if not for_prediction:
        faults += class_faults(classes, positive, settings)
    if faults:
        raise InputError(f"{settings.manifest} cannot be used:\n{listing(list(dict.fromkeys(faults)))}")

    groups = [group for _, group in sorted(grouped(rows, lambda row: row.cells["sample"]).items())]
    of_sources = [*file_roles(settings), *mark_roles(table.columns, kind)]
    samples = pd.DataFrame([_merged_cells(group, spellings, of_sources) for group in groups], dtype=str)

    def own_patient(row: Row) -> str:
        return row.cells["sample"] if "sample" in table else row.scan

    if "patient" not in samples and not for_prediction:
        # The regions of one head are one patient even so.
        first_samples = {group[0].file: group[0] for group in reversed(groups)}
        firsts = [first_samples[group[0].file] for group in groups]
        samples["patient"] = list(map(own_patient, firsts))
    leading = [role for role in ("sample", "patient", "label", "region", "fold") if role in samples]
    samples = samples[[*leading, *samples.columns.difference(leading, sort=False)]]
    kept = set(samples["sample"])
    gone = [row for row in listed if row.cells["sample"] not in kept]
    excluded = {row.cells["sample"]: row.cells.get("patient") or own_patient(row) for row in gone}
    return Manifest(samples, classes, positive, kind, [_source(group, settings) for group in groups], excluded)


def _merged_cells(group: list[Row], spellings: dict[str, str], left_out: list[str]) -> dict[str, str]:
    """One sample's cells. Its rows are its lesions, which may differ in the user's own columns."""
    columns = [column for column in group[0].cells if column not in left_out]
    cells = {column: "; ".join(sorted({row.cells[column] for row in group} - {""})) for column in columns}
    if "label" in cells:
        cells["label"] = spellings[label_key(group[0].cells["label"])]
    return cells


def _source(group: list[Row], settings: DataSettings) -> Source:
    first = group[0]
    region = first.cells["region"] if settings.regions else None
    marks = tuple(row.mark for row in group if row.mark)
    channels = tuple(map(Channel, settings.channels, first.files(settings).values()))
    return Source(first.file, first.cells["path"], tuple(row.number for row in group), region, marks, channels[1:])
