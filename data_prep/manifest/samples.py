"""From a manifest's rows to samples. No pixel is read."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

import pandas as pd

from data_prep.errors import InputError, listing
from data_prep.formats import KNOWN_SUFFIXES, kind_of
from data_prep.manifest.marks import MARK_ROLES, Mark, locate, read_mark
from data_prep.manifest.naming import label_key, patients_spelt_alike, scan_ids, tidy, usual_spellings
from data_prep.manifest.roles import with_role_names
from data_prep.manifest.table import read_table
from data_prep.settings import DataSettings, Kind

__all__ = ["Manifest", "Source", "label_key", "read_manifest"]

MOST_ROWS = 1_000_000
Key = TypeVar("Key", bound=Hashable)


@dataclass(frozen=True)
class Source:
    """Where a sample's pixels come from."""

    file: Path
    written: str  # the path as the manifest spells it
    rows: tuple[int, ...]
    region: str | None  # set where the sample is cut from a registered scan
    marks: tuple[Mark, ...]


@dataclass(frozen=True)
class Manifest:
    samples: pd.DataFrame  # all text, sorted by sample: sample, patient, label, region, fold, the user's columns
    classes: list[str]
    positive: str | None
    kind: Kind
    sources: list[Source]  # one for each row of `samples`


@dataclass(frozen=True)
class _Row:
    number: int
    cells: dict[str, str]
    file: Path
    scan: str = ""
    mark: Mark | None = None


def read_manifest(settings: DataSettings, *, for_prediction: bool = False) -> Manifest:
    """The manifest's samples, or one InputError that lists every fault."""
    table = with_role_names(read_table(settings.manifest), settings, for_prediction=for_prediction)
    if len(table) > MOST_ROWS:
        raise InputError(f"{settings.manifest} has {len(table):,} rows; the limit is {MOST_ROWS:,}.")
    if for_prediction:
        unused = [role for role in ("label", "patient") if role in table and not table[role].any()]
        table = table.drop(columns=[*unused, *MARK_ROLES, "fold"], errors="ignore")
    rows, faults = _without_excluded(_named_rows(table, settings), settings)
    if not rows:
        raise InputError(f"{settings.manifest} has no samples{' left after `exclude`' * bool(settings.exclude)}.")

    kinds = {row.file: kind_of(row.file) for row in rows if row.cells["path"] and os.path.exists(row.file)}  # noqa: PTH110
    tally = Counter(sorted(filter(None, kinds.values()))).most_common()
    kind: Kind = settings.kind or ("volume" if settings.regions or not tally else tally[0][0])
    for index, row in enumerate(rows):
        own = list(_row_faults(row, kinds, kind, settings))
        try:
            rows[index] = replace(row, mark=read_mark(row.number, row.cells, settings.manifest.parent))
        except InputError as error:
            own.append(str(error))
        faults += [f"row {row.number}: {fault}" for fault in own]
    faults += _faults_between_rows([row for row in rows if row.cells["path"]], kind, settings)

    spellings = usual_spellings(row.cells["label"] for row in rows if row.cells.get("label"))
    classes = sorted(spellings.values())
    positive = spellings.get(label_key(settings.positive or "")) if len(classes) == 2 else None
    if not for_prediction:
        faults += _class_faults(classes, positive, settings)
    if faults:
        raise InputError(f"{settings.manifest} cannot be used:\n{listing(list(dict.fromkeys(faults)))}")

    groups = [group for _, group in sorted(_grouped(rows, lambda row: row.cells["sample"]).items())]
    samples = pd.DataFrame([_merged_cells(group, spellings) for group in groups], dtype=str)
    if "patient" not in samples and not for_prediction:
        # The regions of one head are one patient even so.
        first_samples = {group[0].file: group[0] for group in reversed(groups)}
        firsts = [first_samples[group[0].file] for group in groups]
        samples["patient"] = [row.cells["sample"] if "sample" in table else row.scan for row in firsts]
    leading = [role for role in ("sample", "patient", "label", "region", "fold") if role in samples]
    samples = samples[[*leading, *samples.columns.difference(leading, sort=False)]]
    return Manifest(samples, classes, positive, kind, [_source(group, settings) for group in groups])


def _named_rows(table: pd.DataFrame, settings: DataSettings) -> list[_Row]:
    """The rows with a file, a region and a sample id each. Without a region column a head gives every region."""
    rows = [
        _Row(number, cells, locate(cells["path"], settings.manifest.parent))
        for number, cells in zip(table.index.tolist(), table.to_dict("records"), strict=True)
    ]
    ids = scan_ids(row.file for row in rows)
    known_regions = {label_key(name): name for name in settings.regions}
    every_region = bool(settings.regions) and "region" not in table
    named = []
    for row in rows:
        for region in settings.regions if every_region else [row.cells.get("region", "")]:
            cells = row.cells | {role: tidy(row.cells[role]) for role in ("sample", "patient") if role in row.cells}
            cells.setdefault("sample", ids[row.file])
            if settings.regions:
                cells["region"] = known_regions.get(label_key(region), region)
                if cells["sample"] and ("sample" not in table or (every_region and len(settings.regions) > 1)):
                    cells["sample"] += f"_{cells['region']}"
            named.append(replace(row, cells=cells, scan=ids[row.file]))
    return named


def _without_excluded(rows: list[_Row], settings: DataSettings) -> tuple[list[_Row], list[str]]:
    """Each entry of `exclude` is a sample id or, failing that, a patient, a scan's id or a path."""
    by_sample = _grouped(rows, lambda row: row.cells["sample"])
    by_patient = _grouped(rows, lambda row: row.cells.get("patient"))
    by_scan = _grouped(rows, lambda row: row.scan)
    by_file = _grouped(rows, lambda row: row.file)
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


def _row_faults(row: _Row, kinds: dict[Path, Kind | None], kind: Kind, settings: DataSettings) -> Iterator[str]:
    required = ("path", "label", "patient", "sample", "fold")
    yield from (f"the {role} is empty" for role in required if role in row.cells and not tidy(row.cells[role]))
    if written := row.cells["path"]:
        if row.file not in kinds:
            yield f"{written!r} does not exist (looked for {row.file})"
        elif kinds[row.file] is None:
            yield f"{written!r} is of an unknown type; use {', '.join(KNOWN_SUFFIXES)} or a folder of DICOM slices"
        elif kinds[row.file] != kind:
            yield f"{written!r} is one of the {kinds[row.file]}s, but this study takes {kind}s only"
    if settings.regions and row.cells["region"] not in settings.regions:
        yield f"the region {row.cells['region']!r} is unknown; the study has {list(settings.regions)}"
    if kind == "volume" and (marked := [role for role in MARK_ROLES if row.cells.get(role)]):
        yield f"lesion marks are for 2D images only; rename or remove the columns {marked}"


def _faults_between_rows(rows: list[_Row], kind: Kind, settings: DataSettings) -> Iterator[str]:
    def place(row: _Row) -> tuple[Path, str]:
        return row.file, row.cells["region"] if settings.regions else ""

    def numbers(group: list[_Row]) -> str:
        return "rows " + ", ".join(map(str, sorted({row.number for row in group})))

    def disagreement(group: list[_Row], role: str, key: Callable[[str], str] = str) -> Iterator[str]:
        values = {key(row.cells[role]): row.cells[role] for row in group if row.cells.get(role)}
        if len(values) > 1:
            yield f"{numbers(group)}: {group[0].cells['path']!r} has more than one {role}: {sorted(values.values())}"

    for group in _grouped(rows, lambda row: row.file).values():
        yield from disagreement(group, "patient")
    for group in _grouped(rows, place).values():
        yield from disagreement(group, "label", label_key)
        yield from disagreement(group, "sample")
        yield from disagreement(group, "fold")
        if kind == "volume" and len(group) > 1:
            yield f"{numbers(group)}: {group[0].cells['path']!r} is listed more than once; keep one row"
    for sample, group in _grouped(rows, lambda row: row.cells["sample"]).items():
        if sample and len(set(map(place, group))) > 1:
            yield f"{numbers(group)}: different samples share the id {sample!r}; give each its own in a sample column"
    by_patient = _grouped(rows, lambda row: row.cells.get("patient", ""))
    for alike in patients_spelt_alike(by_patient):
        group = [row for patient in alike for row in by_patient[patient]]
        yield f"{numbers(group)}: the patients {alike} may be one person; spell them alike, or rename one"


def _class_faults(classes: list[str], positive: str | None, settings: DataSettings) -> Iterator[str]:
    if len(classes) < 2:
        yield f"a study needs at least two classes, but the labels are {classes}"
    elif len(classes) == 2 and positive is None:
        found = "is not set" if settings.positive is None else f"is {settings.positive!r}"
        yield f"`positive` {found}; set it under `data` to the class to detect: {classes[0]!r} or {classes[1]!r}"
        if not "".join(classes).isascii():
            yield "if those labels look garbled, save the manifest as xlsx or as UTF-8 CSV"
    elif len(classes) > 2 and settings.positive is not None:
        yield f"`positive` is for two classes, but the labels are {classes[:20]}; mend the labels or remove it"


def _grouped(rows: list[_Row], key: Callable[[_Row], Key]) -> dict[Key, list[_Row]]:
    groups = defaultdict(list)
    for row in rows:
        groups[key(row)].append(row)
    return groups


def _merged_cells(group: list[_Row], spellings: dict[str, str]) -> dict[str, str]:
    """One sample's cells. Its rows are its lesions, which may differ in the user's own columns."""
    columns = [column for column in group[0].cells if column not in ("path", *MARK_ROLES)]
    cells = {column: "; ".join(sorted({row.cells[column] for row in group} - {""})) for column in columns}
    if "label" in cells:
        cells["label"] = spellings[label_key(group[0].cells["label"])]
    return cells


def _source(group: list[_Row], settings: DataSettings) -> Source:
    first = group[0]
    region = first.cells["region"] if settings.regions else None
    marks = tuple(row.mark for row in group if row.mark)
    return Source(first.file, first.cells["path"], tuple(row.number for row in group), region, marks)
