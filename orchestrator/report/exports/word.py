"""The tables as a Word document."""

import io
from collections.abc import Sequence
from xml.sax.saxutils import escape

import docx
from docx.enum.section import WD_ORIENT
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from docx.shared import Cm, Pt

from orchestrator.report.content import Content
from orchestrator.report.wording import printable


def word(content: Content) -> bytes:
    document = docx.Document()
    document.core_properties.author, document.core_properties.comments = "nestfold", ""
    document.styles["Normal"].font.size = Pt(9)
    page = document.sections[0]
    page.orientation, page.page_width, page.page_height = WD_ORIENT.LANDSCAPE, Cm(29.7), Cm(21)
    page.left_margin = page.right_margin = Cm(2)
    document.add_heading("Results", 1)
    for text in content.lead:
        document.add_paragraph(printable(text))
    heading_style, table_style = document.styles["Heading 2"], document.styles["Light Shading"]
    for table in content.readable_tables:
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
