"""A manifest's rows, each with its file and its sample id, less those that the study excludes."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

import pandas as pd

from data_prep.manifest.ids import scan_ids
from data_prep.manifest.locating import locate
from data_prep.manifest.marks import Mark, crop_centre
from data_prep.manifest.naming import label_key, tidy
from data_prep.manifest.roles import file_roles
from data_prep.settings import DataSettings

Key = TypeVar("Key", bound=Hashable)


@dataclass(frozen=True)
class Row:
    number: int  # as a spreadsheet shows it
    cells: dict[str, str]  # by role, or by header for the user's own columns
    file: Path
    scan: str = ""  # the default id of its file
    mark: Mark | None = None

    def files(self, settings: DataSettings) -> dict[str, Path]:
        """One for each channel, by role."""
        others = {role: locate(self.cells[role], settings.manifest.parent) for role in file_roles(settings)[1:]}
        return {"path": self.file} | others

    def crop_centre(self, settings: DataSettings) -> tuple[str, ...]:
        """The cells that say where its crop lies. Rows of one file that differ in these are different samples."""
        return crop_centre(self.cells, settings.crop)


def named_rows(table: pd.DataFrame, settings: DataSettings) -> list[Row]:
    """The rows with a file, a region and a sample id each. Without a region column a head gives every region."""
    rows = [
        Row(number, cells, locate(cells["path"], settings.manifest.parent))
        for number, cells in zip(table.index.tolist(), table.to_dict("records"), strict=True)
    ]
    ids = scan_ids(row.file for row in rows)
    mask_ids = scan_ids(locate(row.cells["mask"], settings.manifest.parent) for row in rows if settings.crop == "mask")
    known_regions = {label_key(name): name for name in settings.regions}
    every_region = bool(settings.regions) and "region" not in table
    rows_of_file = Counter(row.file for row in rows)
    named = []
    for row in rows:
        for region in settings.regions if every_region else [row.cells.get("region", "")]:
            cells = row.cells | {role: tidy(row.cells[role]) for role in ("sample", "patient") if role in row.cells}
            centre = row.crop_centre(settings) if rows_of_file[row.file] > 1 else ()
            if centre and settings.crop == "mask":
                centre = (mask_ids[locate(centre[0], settings.manifest.parent)],)
            cells.setdefault("sample", "_".join([ids[row.file], *centre]))
            if settings.regions:
                cells["region"] = known_regions.get(label_key(region), region)
                if cells["sample"] and ("sample" not in table or (every_region and len(settings.regions) > 1)):
                    cells["sample"] += f"_{cells['region']}"
            named.append(replace(row, cells=cells, scan=ids[row.file]))
    return named


def without_excluded(rows: list[Row], settings: DataSettings) -> tuple[list[Row], list[str]]:
    """Each entry of `exclude` is a sample id or, failing that, a patient, a scan's id or a path."""
    by_sample = grouped(rows, lambda row: row.cells["sample"])
    by_patient = grouped(rows, lambda row: row.cells.get("patient"))
    by_scan = grouped(rows, lambda row: row.scan)
    by_file = grouped(rows, lambda row: row.file)
    excluded, faults = set(), []
    for entry in settings.exclude:
        name, file = tidy(entry), locate(entry, settings.manifest.parent)
        found = by_sample.get(name) or by_patient.get(name) or by_scan.get(name) or by_file.get(file, [])
        excluded |= {id(row) for row in found}
        if name in by_patient and (owner := found[0].cells["patient"]) != name:
            faults.append(f"`exclude` names {entry!r}, both a patient and a sample of patient {owner!r}; give paths")
        if not found:
            faults.append(f"`exclude` names {entry!r}, which is no sample, patient or path of this manifest")
    return [row for row in rows if id(row) not in excluded], faults


def grouped(rows: list[Row], key: Callable[[Row], Key]) -> dict[Key, list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        groups[key(row)].append(row)
    return groups
