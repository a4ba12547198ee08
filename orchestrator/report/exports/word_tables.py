"""A table in Word as journals set one, with three rules. Written as XML: setting cells one by one takes seconds."""

from collections.abc import Sequence
from xml.sax.saxutils import escape

import numpy as np
from docx.document import Document
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from docx.shared import Length

TEXT_STYLE, TEXT_STYLE_ID = "Body Text 3", "BodyText3"
LETTER, PADDING = 84, 60  # in twentieths of a point, as all of Word's lengths here
SIZE, SMALLEST_SIZE = 16, 11  # in half points
LEADING_COLUMNS, BLOCK_COLUMNS = 3, 10
MOST_ROWS_ON_A_PAGE = 16


def add_table(document: Document, lines: list[list[str]], room: Length) -> None:
    """`lines` are the header, then each row. A table too wide for a page is cut into blocks with the same start."""
    for start in range(LEADING_COLUMNS, max(len(lines[0]), LEADING_COLUMNS + 1), BLOCK_COLUMNS):
        if start > LEADING_COLUMNS:
            document.add_paragraph()  # or Word would join the blocks
        _add_block(document, [line[:LEADING_COLUMNS] + line[start : start + BLOCK_COLUMNS] for line in lines], room)


def _add_block(document: Document, lines: list[list[str]], room: Length) -> None:
    widths, squeeze = _widths(lines, room.twips)
    size = f'<w:sz w:val="{max(int(SIZE * squeeze), SMALLEST_SIZE)}"/>' if squeeze < 1 else ""
    rows = []
    for i, line in enumerate(lines):
        starts_group = i < 2 or line[0] != lines[i - 1][0]
        rule = _rule("top", 4, "000000" if i < 2 else "BBBBBB") if i and starts_group else ""
        keep = i < len(lines) - 1 and (i < 2 or len(lines) <= MOST_ROWS_ON_A_PAGE)
        font = size if i else f"<w:b/>{size}"
        cells = _cells([line[0] if starts_group else "", *line[1:]], widths, rule, font, keep_with_next=keep)
        rows.append(f"<w:tr><w:trPr><w:cantSplit/>{'' if i else '<w:tblHeader/>'}</w:trPr>{cells}</w:tr>")
    margins = "".join(f'<w:{side} w:w="{PADDING}" w:type="dxa"/>' for side in ("left", "right"))
    table = (
        f'<w:tbl {nsdecls("w")}><w:tblPr><w:tblW w:w="{sum(widths)}" w:type="dxa"/>'
        f"<w:tblBorders>{_rule('top', 8, '000000')}{_rule('bottom', 8, '000000')}</w:tblBorders>"
        f'<w:tblLayout w:type="fixed"/><w:tblCellMar>{margins}</w:tblCellMar></w:tblPr><w:tblGrid>'
        + "".join(f'<w:gridCol w:w="{width}"/>' for width in widths)
        + f"</w:tblGrid>{''.join(rows)}</w:tbl>"
    )
    document.element.body.sectPr.addprevious(parse_xml(table))


def _widths(lines: list[list[str]], room: int) -> tuple[list[int], float]:
    """Room for each line of a cell where the page allows. Otherwise long texts wrap, and then all shrinks by the
    factor that is returned too."""
    wanted, needed = [], []
    for title, *cells in zip(*lines, strict=True):
        parts = [part for cell in cells for part in cell.split("\n")]
        heading = max(map(len, title.split()), default=0) * 1.15
        wanted.append(max(heading, min(len(title), 12), *map(len, parts)))
        unbroken = [word for part in parts for word in ([part] if part[:1] in "(0+-" else part.split())]
        needed.append(max(heading, *(min(len(word) * (1.15 if word[:1].isalpha() else 1), 18) for word in unbroken), 1))
    least, most = (np.array(each) * LETTER + 2 * PADDING + 40 for each in (needed, np.maximum(wanted, needed)))
    widths = least + (most - least) * np.clip((room - least.sum()) / max((most - least).sum(), 1), 0, 1)
    return (widths * min(room / widths.sum(), 1.4)).astype(int).tolist(), room / least.sum()


def _cells(line: Sequence[str], widths: list[int], rule: str, font: str, *, keep_with_next: bool) -> str:
    start = f'<w:p><w:pPr><w:pStyle w:val="{TEXT_STYLE_ID}"/>{"<w:keepNext/>" * keep_with_next}</w:pPr><w:r>'
    start += f"<w:rPr>{font}</w:rPr>" if font else ""
    border = f"<w:tcBorders>{rule}</w:tcBorders>" if rule else ""
    return "".join(
        f'<w:tc><w:tcPr><w:tcW w:w="{width}" w:type="dxa"/>{border}</w:tcPr>{start}'
        + "<w:br/>".join(f"<w:t>{escape(part)}</w:t>" for part in cell.split("\n"))
        + "</w:r></w:p></w:tc>"
        for cell, width in zip(line, widths, strict=True)
    )


def _rule(side: str, eighths: int, colour: str) -> str:
    return f'<w:{side} w:val="single" w:sz="{eighths}" w:color="{colour}"/>'
