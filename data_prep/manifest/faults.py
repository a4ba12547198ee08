"""What can be wrong with a manifest: in one row, between rows, and in its classes."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from pathlib import Path

from data_prep.manifest.marks import mark_roles
from data_prep.manifest.naming import label_key, mangled_ids, patients_spelt_alike, tidy
from data_prep.manifest.roles import file_roles
from data_prep.manifest.rows import Row, grouped
from data_prep.readers.formats import KNOWN_SUFFIXES
from data_prep.settings import DataSettings, Kind


def row_faults(row: Row, kinds: dict[Path, Kind | None], kind: Kind, settings: DataSettings) -> Iterator[str]:
    required = ("label", "patient", "sample", "fold")
    yield from (f"the {role} is empty" for role in required if role in row.cells and not tidy(row.cells[role]))
    for (role, file), name in zip(row.files(settings).items(), settings.channels or ["path"], strict=True):
        if not tidy(written := row.cells[role]):
            yield f"the {name} is empty"
        elif file not in kinds:
            yield f"{written!r} does not exist (looked for {file})"
        elif kinds[file] is None:
            yield f"{written!r} is of an unknown type; use {', '.join(KNOWN_SUFFIXES)} or a folder of DICOM slices"
        elif kinds[file] != kind:
            yield f"{written!r} is one of the {kinds[file]}s, but this study takes {kind}s only"
    if settings.regions and row.cells["region"] not in settings.regions:
        yield f"the region {row.cells['region']!r} is unknown; the study has {list(settings.regions)}"
    if settings.regions and (marked := [role for role in mark_roles(row.cells, kind) if row.cells[role]]):
        yield f"a study with a template takes no lesion marks; rename or remove the columns {marked}"


def faults_between_rows(rows: list[Row], kind: Kind, settings: DataSettings) -> Iterator[str]:
    def place(row: Row) -> Hashable:
        return row.file, row.cells["region"] if settings.regions else "", row.crop_centre(settings)

    def numbers(group: list[Row]) -> str:
        return "rows " + ", ".join(map(str, sorted({row.number for row in group})))

    def disagreement(group: list[Row], role: str, key: Callable[[str], str] = str) -> Iterator[str]:
        values = {key(row.cells[role]): row.cells[role] for row in group if row.cells.get(role)}
        if len(values) > 1:
            yield f"{numbers(group)}: {group[0].cells['path']!r} has more than one {role}: {sorted(values.values())}"

    users: dict[Path, list[tuple[Row, str]]] = defaultdict(list)
    for row in rows:
        for role, file in row.files(settings).items():
            users[file] += [(row, row.cells[role])] if row.cells[role] else []
    for uses in filter(None, users.values()):
        group = [row for row, _ in uses]
        if len(patients := {row.cells["patient"] for row in group if row.cells.get("patient")}) > 1:
            yield f"{numbers(group)}: {uses[0][1]!r} has more than one patient: {sorted(patients)}"
        elif len({row.file for row in group}) > 1 and not patients and settings.one_row_per_patient:
            yield f"{numbers(group)}: {uses[0][1]!r} is in several rows, so they are one patient; add a patient column"
    for group in grouped(rows, place).values():
        yield from disagreement(group, "label", label_key)
        yield from disagreement(group, "sample")
        yield from disagreement(group, "fold")
        for role in file_roles(settings)[1:]:
            yield from disagreement(group, role)
        if (kind == "volume" or settings.crop) and len(group) > 1:
            yield f"{numbers(group)}: {group[0].cells['path']!r} is listed more than once; keep one row" + (
                ", or set `crop` to make a sample of each mark" if group[0].mark and not settings.crop else ""
            )
    for sample, group in grouped(rows, lambda row: row.cells["sample"]).items():
        if sample and len(set(map(place, group))) > 1:
            yield f"{numbers(group)}: different samples share the id {sample!r}; give each its own in a sample column"
    by_patient = grouped(rows, lambda row: row.cells.get("patient", ""))
    for patient, fault in mangled_ids(by_patient).items():
        yield f"{numbers(by_patient[patient])}: {fault}"
    for alike in patients_spelt_alike(by_patient):
        group = [row for patient in alike for row in by_patient[patient]]
        yield f"{numbers(group)}: the patients {alike} may be one person; spell them alike, or rename one"


def class_faults(classes: list[str], positive: str | None, settings: DataSettings) -> Iterator[str]:
    if len(classes) < 2:
        yield f"a study needs at least two classes, but the labels are {classes}"
    elif len(classes) == 2 and positive is None:
        found = "is not set" if settings.positive is None else f"is {settings.positive!r}"
        yield f"`positive` {found}; set it under `data` to the class to detect: {classes[0]!r} or {classes[1]!r}"
        if not "".join(classes).isascii():
            yield "if those labels look garbled, save the manifest as xlsx or as UTF-8 CSV"
    elif len(classes) > 2 and settings.positive is not None:
        yield f"`positive` is for two classes, but the labels are {classes[:20]}; mend the labels or remove it"
