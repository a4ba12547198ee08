"""Tables as people save them."""

import csv
import warnings
from collections import Counter
from pathlib import Path
from typing import Any

import pandas as pd

from data_prep.errors import InputError, listing
from data_prep.files import whole_file

MOST_BYTES = 500 * 2**20
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")


def read_table(path: Path) -> pd.DataFrame:
    """A CSV, TSV or xlsx file (its first sheet) as trimmed text, indexed by the row numbers a spreadsheet shows."""
    untrimmed = dict(enumerate(_read_cells(path), start=1))
    rows = {number: cells for number, row in untrimmed.items() if (cells := _trimmed(row))}
    if not rows:
        raise InputError(f"{path} is empty. It needs a header row and a row for each sample.")
    # A title above the header is narrower than the table.
    usual_width = Counter(map(len, rows.values())).most_common(1)[0][0]
    header_row = next(number for number, cells in rows.items() if len(cells) >= usual_width)
    header = rows[header_row]
    body = {number: cells for number, cells in rows.items() if number > header_row}

    faults = [
        f"row {header_row}: {count} columns are named {name!r}; rename or remove one"
        for name, count in Counter(filter(None, header)).items()
        if count > 1
    ]
    faults += [
        f"row {number}: {cells[-1]!r} lies beyond the header's last column; name that column, or quote the cell"
        for number, cells in body.items()
        if len(cells) > len(header)
    ]
    if path.suffix.lower() not in WORKBOOK_SUFFIXES:
        faults += [
            f"row {number}: a quotation mark is not closed, so the rows below became part of one cell; remove it"
            for number, cells in untrimmed.items()
            if any(_holds_rows(str(cell), max(column, len(header) // 2)) for column, cell in enumerate(cells))
        ]
    if faults:
        raise InputError(f"{path} is not a regular table (its header is row {header_row}):\n{listing(faults)}")
    padded = [cells + [""] * (len(header) - len(cells)) for cells in body.values()]
    table = pd.DataFrame(padded, index=list(body), columns=header, dtype=str)
    return table.loc[:, table.columns != ""]


def write_table(path: Path, rows: list[dict[str, Any]]) -> None:
    """A plain UTF-8 CSV file."""
    with whole_file(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


def _read_cells(path: Path) -> list[list[object]]:
    from frictionless import Detector, Dialect
    from frictionless.resources import TableResource

    if not path.is_file():
        raise InputError(f"{path} is not a file. Give the path of a CSV, TSV or xlsx table.")
    if path.suffix.lower() in (".xls", ".ods", ".numbers"):
        raise InputError(f"{path}: {path.suffix} files are not read. Save it as xlsx or CSV.")
    if path.stat().st_size > MOST_BYTES:
        raise InputError(f"{path} is larger than the limit for a table, {MOST_BYTES >> 20} MiB.")
    try:
        # Bytes, so that frictionless never takes a file's name for a URL, a pattern or an archive.
        resource = TableResource(
            data=path.read_bytes(),
            format="xlsx" if path.suffix.lower() in WORKBOOK_SUFFIXES else "csv",
            dialect=Dialect(header=False),
            detector=Detector(buffer_size=10**7, field_type="string"),
        )
        with warnings.catch_warnings(action="ignore"):
            return resource.read_cells()
    except Exception as error:  # the parsers raise many types, and each means an unreadable file
        raise InputError(f"{path} cannot be read as a table ({error}). Save it as xlsx or UTF-8 CSV.") from error


def _holds_rows(cell: str, separators: int) -> bool:
    """Whether a later line of the cell has the separators of a row, which a wrapped note has not."""
    return any(line.count(mark) >= separators for line in cell.splitlines()[1:] for mark in ",;\t|")


def _trimmed(cells: list[object]) -> list[str]:
    texts = ["" if cell is None else str(cell).strip() for cell in cells]
    while texts and not texts[-1]:
        texts.pop()
    return texts
