"""The tables as CSV, xlsx, Markdown and Word. Users' text stays text in each."""

import io
import re
from collections.abc import Sequence
from xml.sax.saxutils import escape

import docx
import openpyxl
import pandas as pd
from docx.enum.section import WD_ORIENT
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from docx.shared import Cm, Pt
from openpyxl.cell import WriteOnlyCell
from openpyxl.styles import Font
from openpyxl.utils import get_column_letter

from orchestrator.report.latex import latex
from orchestrator.report.table import Table, printable


def exported(tables: Sequence[Table], lead: Sequence[str]) -> dict[str, bytes]:
    """By file name. `lead` is the answer and its caveats, which open each document."""
    readable = [table for table in tables if not table.shown.empty]
    return {f"{table.name}.csv": csv(table.values) for table in tables} | {
        "results.xlsx": workbook(tables, lead),
        "results.md": markdown(readable, lead).encode(),
        "results.tex": latex(readable, lead).encode(),
        "results.docx": word(readable, lead),
    }


def csv(values: pd.DataFrame) -> bytes:
    def inert(cell: object) -> object:
        return re.sub(r"^(?=\s*[=+\-@])", "'", printable(cell)) if isinstance(cell, str) else cell

    texts = {name: column.map(inert) for name, column in values.items() if column.dtype.kind == "O"}
    return values.assign(**texts).to_csv(index=False, lineterminator="\n").encode()


def workbook(tables: Sequence[Table], lead: Sequence[str]) -> bytes:
    book, bold = openpyxl.Workbook(write_only=True), Font(bold=True)
    about = pd.DataFrame([*(("", text) for text in lead), *((t.name, f"{t.title}. {t.caption}") for t in tables)])
    sheets = {table.name: table.values for table in tables} | {"about": about.set_axis(["sheet", "note"], axis=1)}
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


def markdown(tables: Sequence[Table], lead: Sequence[str]) -> str:
    def plain(text: str) -> str:
        marked = re.sub(r"([\\`*_\[\]|~$#])", r"\\\1", escape(" ".join(printable(text).split())))
        return re.sub(r"^(\d+(?=[.)] ))?([-+.)] )", r"\1\\\2", marked)  # a paragraph must not start a list

    blocks = ["# Results", *map(plain, lead)]
    for table in tables:
        header, *body = (f"| {' | '.join(map(plain, line))} |" for line in table.lines)
        rule = "|---" * table.shown.shape[1] + "|"
        blocks += [f"## {plain(table.title)}", plain(table.caption), "\n".join([header, rule, *body])]
    return "\n\n".join(blocks) + "\n"


def word(tables: Sequence[Table], lead: Sequence[str]) -> bytes:
    document = docx.Document()
    document.core_properties.author, document.core_properties.comments = "nestfold", ""
    document.styles["Normal"].font.size = Pt(9)
    page = document.sections[0]
    page.orientation, page.page_width, page.page_height = WD_ORIENT.LANDSCAPE, Cm(29.7), Cm(21)
    page.left_margin = page.right_margin = Cm(2)
    document.add_heading("Results", 1)
    for text in lead:
        document.add_paragraph(printable(text))
    heading_style, table_style = document.styles["Heading 2"], document.styles["Light Shading"]
    for table in tables:
        document.add_paragraph(printable(table.title), heading_style)
        document.add_paragraph(printable(table.caption))
        grid = document.add_table(0, table.shown.shape[1], table_style)
        # As XML, because setting the cells one by one takes seconds.
        rows = "".join(_word_row(line, header=i == 0) for i, line in enumerate(table.lines))
        grid._tbl.extend(list(parse_xml(f"<w:tbl {nsdecls('w')}>{rows}</w:tbl>")))
    document.save(file := io.BytesIO())
    return file.getvalue()


def _word_row(line: Sequence[str], *, header: bool) -> str:
    runs = ("<w:br/>".join(f"<w:t>{escape(part)}</w:t>" for part in cell.split("\n")) for cell in line)
    cells = "".join(f"<w:tc><w:p><w:r>{run}</w:r></w:p></w:tc>" for run in runs)
    return f"<w:tr><w:trPr><w:cantSplit/>{'<w:tblHeader/>' if header else ''}</w:trPr>{cells}</w:tr>"
