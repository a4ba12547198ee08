"""Tables as people save them."""

import csv
from collections import Counter
from pathlib import Path
from typing import Any

import pandas as pd

from data_prep.errors import InputError, listing
from data_prep.files import whole_file
from data_prep.manifest.cells import WORKBOOK_SUFFIXES, read_cells
from data_prep.manifest.naming import legible


def read_table(path: Path) -> pd.DataFrame:
    """A CSV, TSV or xlsx file (its first sheet) as trimmed text, indexed by the row numbers a spreadsheet shows."""
    untrimmed = dict(enumerate(read_cells(path), start=1))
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
            if any(_holds_rows(cell, max(column, len(header) // 2)) for column, cell in enumerate(cells))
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
        writer.writerows(
            {key: legible(cell) if isinstance(cell, str) else cell for key, cell in row.items()} for row in rows
        )


def _holds_rows(cell: str, separators: int) -> bool:
    """Whether a later line of the cell has the separators of a row, which a wrapped note has not."""
    return any(line.count(mark) >= separators for line in cell.splitlines()[1:] for mark in ",;\t|")


def _trimmed(cells: list[str]) -> list[str]:
    texts = [cell.strip() for cell in cells]
    while texts and not texts[-1]:
        texts.pop()
    return texts
