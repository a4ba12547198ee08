"""The numbers as CSV and xlsx. No user's text becomes a formula."""

import io
import re

import openpyxl
import pandas as pd
from openpyxl.cell import WriteOnlyCell
from openpyxl.styles import Font
from openpyxl.utils import get_column_letter

from orchestrator.report.content import Content
from orchestrator.report.wording import printable


def csv(values: pd.DataFrame) -> bytes:
    def inert(cell: object) -> object:
        return re.sub(r"^(?=\s*[=+\-@])", "'", printable(cell)) if isinstance(cell, str) else cell

    texts = {name: column.map(inert) for name, column in values.items() if column.dtype.kind == "O"}
    return values.assign(**texts).to_csv(index=False, lineterminator="\n").encode()


def workbook(content: Content) -> bytes:
    book, bold = openpyxl.Workbook(write_only=True), Font(bold=True)
    about = [("", text) for text in content.lead]
    about += [(name, f"{table.title}. {table.caption}") for name, table in content.tables.items()]
    sheets = content.values | {"about": pd.DataFrame(about, columns=["sheet", "note"])}
    for name, values in sheets.items():
        sheet = book.create_sheet(name)
        sheet.freeze_panes = "A2"
        for i, column in enumerate(values, start=1):
            texts = [column, *(cell for cell in values[column].tolist() if isinstance(cell, str))]
            sheet.column_dimensions[get_column_letter(i)].width = min(max(11, *map(len, texts)) + 2, 100)
        for i, row in enumerate([values.columns, *values.astype(object).where(values.notna(), None).to_numpy()]):
            cells = list(row)
            for j, value in enumerate(row):
                if isinstance(value, str):
                    cells[j] = WriteOnlyCell(sheet, printable(value))
                    cells[j].data_type = "s"  # or openpyxl takes `=1+1` for a formula and `#N/A` for an error
                    if i == 0:
                        cells[j].font = bold
            sheet.append(cells)
    book.save(file := io.BytesIO())
    return file.getvalue()
