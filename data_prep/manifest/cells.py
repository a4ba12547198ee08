"""The cells of a CSV, TSV or xlsx file, as a spreadsheet shows them."""

import csv
import io
import itertools
import re
import warnings
from collections import Counter
from pathlib import Path

from data_prep.errors import InputError

MOST_BYTES = 500 * 2**20
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
SEPARATORS = "\t;|,"  # of two that fit equally, the first is less likely to be part of a cell
ROWS_SAMPLED = 200
# A number format of zeros among literal text, such as 000 or "P"-0000.
PADDING = re.compile(r'(?:0|-|"[^"]*"|\\.)+')


def read_cells(path: Path) -> list[list[str]]:
    if not path.is_file():
        raise InputError(f"{path} is not a file. Give the path of a CSV, TSV or xlsx table.")
    if path.suffix.lower() in (".xls", ".ods", ".numbers"):
        raise InputError(f"{path}: {path.suffix} files are not read. Save it as xlsx or CSV.")
    if path.stat().st_size > MOST_BYTES:
        raise InputError(f"{path} is larger than the limit for a table, {MOST_BYTES >> 20} MiB.")
    try:
        return (_first_sheet if path.suffix.lower() in WORKBOOK_SUFFIXES else _separated)(path.read_bytes())
    except Exception as error:  # the parsers raise many types, and each means an unreadable file
        raise InputError(f"{path} cannot be read as a table ({error}). Save it as xlsx or UTF-8 CSV.") from error


def _separated(content: bytes) -> list[list[str]]:
    import chardet

    encoding = chardet.detect(content, max_bytes=10**7)["encoding"]
    text = content.decode(encoding if encoding not in (None, "ascii") else "utf-8").removeprefix("\ufeff")

    def rows(separator: str, most: int | None = None) -> list[list[str]]:
        reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
        return list(itertools.islice(reader, most))

    def regularity(separator: str) -> tuple[int, int]:
        """Decimal commas can make rows as even as the true separator does, but they give fewer columns."""
        widths = Counter(len(row) for row in rows(separator, ROWS_SAMPLED) if row)
        undivided = widths.pop(1, 0)
        return max((count, width) for width, count in widths.items()) if 2 * widths.total() > undivided else (0, 0)

    return rows(max(SEPARATORS, key=regularity))


def _first_sheet(content: bytes) -> list[list[str]]:
    import openpyxl

    with warnings.catch_warnings(action="ignore"):
        sheet = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True).worksheets[0]
        sheet.reset_dimensions()  # some writers understate them
        rows = [[(cell.value, cell.number_format) for cell in row] for row in sheet.iter_rows()]
    # One number is one id throughout its column, even if only some of its cells are padded.
    padded = {
        (column, value): _padded(value, form)
        for row in rows
        for column, (value, form) in enumerate(row)
        if type(value) is int and 0 <= value < 10**15 and form != "0" and "0" in form and PADDING.fullmatch(form)
    }
    return [[padded.get((column, value)) or _shown(value) for column, (value, _) in enumerate(row)] for row in rows]


def _padded(number: int, form: str) -> str:
    parts = re.findall(r'"[^"]*"|\\.|.', form)
    zeros = [index for index, part in enumerate(parts) if part == "0"]
    texts, digits = [part.strip('"').removeprefix("\\") for part in parts], str(number).zfill(len(zeros))
    spare = len(digits) - len(zeros) + 1
    for index, own in zip(zeros, [digits[:spare], *digits[spare:]], strict=False):
        texts[index] = own
    return "".join(texts)


def _shown(value: object) -> str:
    if isinstance(value, int | float) and abs(value) >= 10**15:  # a spreadsheet keeps 15 digits
        return f"{value:.14E}"
    return "" if value is None else str(value)
