"""Writing a first manifest for a folder of class folders."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from data_prep.errors import InputError, listing
from data_prep.manifest.table import write_table
from data_prep.readers.formats import is_dicom, suffix_of


def manifest_from_folders(folder: Path, out: Path, patient_pattern: str | None) -> None:
    """A row for each scan under folder/<class>/. The pattern's group, or else its whole match, is the patient."""
    if out.exists():
        raise InputError(f"{out} exists already, and is never overwritten. Use it, or move it away.")
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder.")
    try:
        pattern = re.compile(patient_pattern) if patient_pattern else None
    except re.error as error:
        raise InputError(f"The patient pattern {patient_pattern!r} is not a regular expression: {error}.") from error

    rows, unmatched = [], []
    for class_folder in filter(Path.is_dir, _visible(folder)):
        for scan in _scans(class_folder):
            row = {"path": Path(os.path.relpath(scan.absolute(), out.absolute().parent)).as_posix()}
            row["label"] = class_folder.name
            if pattern:
                found = pattern.search(scan.name) or pattern.search(scan.relative_to(class_folder).as_posix())
                row["patient"] = found[pattern.groupindex.get("patient", min(pattern.groups, 1))] if found else ""
                if not row["patient"]:
                    unmatched.append(row["path"])
            rows.append(row)
    if len(classes := sorted({row["label"] for row in rows})) < 2:
        raise InputError(f"{folder} needs a folder of scans for each of at least two classes, but has {classes}.")
    if unmatched:
        raise InputError(f"The pattern {patient_pattern!r} finds no patient in these names:\n{listing(unmatched)}")
    write_table(out, rows)


def scans_in(folder: Path) -> Iterator[Path]:
    """The folder itself, if it is one DICOM series."""
    return iter([folder]) if sum(map(is_dicom, _visible(folder))) > 1 else _scans(folder)


def _visible(folder: Path) -> list[Path]:
    return sorted(entry for entry in folder.iterdir() if not entry.name.startswith((".", "__MACOSX")))


def _scans(folder: Path) -> Iterator[Path]:
    """Scan files and DICOM series folders, at any depth."""
    for entry in _visible(folder):
        if entry.is_dir():
            yield from [entry] if sum(map(is_dicom, _visible(entry))) > 1 else _scans(entry)
        elif suffix_of(entry):
            yield entry
