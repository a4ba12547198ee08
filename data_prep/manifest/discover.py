"""The rows of a first manifest for a folder of class folders."""

import os
import re
import statistics
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from data_prep.errors import InputError, listing
from data_prep.readers.formats import is_series, kind_of

NOT_RAW = ("derivatives", "sourcedata")  # in a BIDS folder
FEW = 5


class Found(NamedTuple):
    rows: list[dict[str, str]]
    notes: list[str]  # on what was left out


def rows_from_folders(folder: Path, base: Path, patient_pattern: str | None) -> Found:
    """A row for each scan under folder/<class>/. The pattern's group, or else its whole match, is the patient."""
    try:
        pattern = re.compile(patient_pattern) if patient_pattern else None
    except re.error as error:
        raise InputError(f"The patient pattern {patient_pattern!r} is not a regular expression: {error}.") from error
    if (folder / "dataset_description.json").exists() or folder.resolve().name.startswith("sub-"):
        raise InputError(f"{folder} is part of a BIDS data set. Name the folder that holds the sub-... folders.")

    rows, unmatched = [], []
    for class_folder in filter(Path.is_dir, _visible(folder)):
        for scan in scans_in(class_folder):
            row = {"path": written_from(base, scan), "label": class_folder.name}
            if pattern:
                found = pattern.search(scan.name) or pattern.search(scan.relative_to(class_folder).as_posix())
                row["patient"] = found[pattern.groupindex.get("patient", min(pattern.groups, 1))] if found else ""
                if not row["patient"]:
                    unmatched.append(row["path"])
            rows.append(row)
    classes = Counter(row["label"] for row in rows)
    if len(classes) < 2:
        raise InputError(f"{folder} needs a folder of scans for each of at least two classes, but has {list(classes)}.")
    if len(classes) >= FEW and statistics.median(classes.values()) < FEW:
        raise InputError(
            f"The {len(classes)} folders in {folder} hold so few scans that they seem to be patients, not classes. "
            "Write a manifest with the columns path, patient and label, and give that to init."
        )
    if unmatched:
        raise InputError(f"The pattern {patient_pattern!r} finds no patient in these names:\n{listing(unmatched)}")
    return Found(rows, [])


def written_from(base: Path, file: Path) -> str:
    """As a file in the folder `base` names it."""
    return Path(os.path.relpath(file.parent.resolve() / file.name, base.resolve())).as_posix()


def scans_in(folder: Path) -> Iterator[Path]:
    """Scan files and DICOM series folders, at any depth; or the folder itself, if it is one series."""
    if is_series(folder):
        yield folder
        return
    is_bids = (folder / "dataset_description.json").exists()
    for entry in _visible(folder):
        if not entry.is_dir():
            yield from [entry] if kind_of(entry) else []
        elif not (is_bids and entry.name in NOT_RAW):
            yield from scans_in(entry)


def _visible(folder: Path) -> list[Path]:
    return sorted(entry for entry in folder.iterdir() if not entry.name.startswith((".", "__MACOSX")))
