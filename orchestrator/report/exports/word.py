"""A draft of a paper's Methods and Results, as a Word document."""

import io
import string
from collections.abc import Iterable

import docx
from docx.document import Document
from docx.enum.section import WD_ORIENT
from docx.enum.text import WD_ALIGN_PARAGRAPH, WD_COLOR_INDEX
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from docx.shared import Cm, Emu, Pt, RGBColor
from docx.text.paragraph import Paragraph

from orchestrator.report.content import Content, Table
from orchestrator.report.draft import Draft, Exhibit, Figure
from orchestrator.report.exports.word_tables import TEXT_STYLE, add_table
from orchestrator.report.wording import printable

SHORT_SIDE, LONG_SIDE, MARGIN = Cm(21), Cm(29.7), Cm(2)
PANEL, LARGEST_SCALE = Cm(9), 0.8  # the usual width of a panel's picture, and how large it is shown
# Each style's size, and the space before and after it, in points.
STYLES = {
    "Normal": (10.5, 0, 7),
    "Title": (20, 0, 10),
    "Heading 1": (15, 18, 4),
    "Heading 2": (11.5, 14, 3),
    "Caption": (9, 12, 5),
    TEXT_STYLE: (8, 1.5, 1.5),
}
TO_ADD = "[To add: the data's source, the dates, eligibility, the reference standard and ethical approval.]"


def word(content: Content) -> bytes:
    draft, writer = Draft(content), _Writer()
    writer.text(f"{content.account.title}: a draft{' (unfinished run)' if content.unfinished else ''}", "Title")
    writer.text(content.headline)
    for note in content.lead[1:]:
        writer.text(note, "List Bullet")

    writer.text("Methods", "Heading 1")
    writer.text(TO_ADD).runs[0].font.highlight_color = WD_COLOR_INDEX.YELLOW
    for heading, paragraphs in draft.methods.items():
        writer.part(heading, paragraphs)
    writer.text("Results", "Heading 1")
    for part in draft.results:
        writer.part(part.heading, part.paragraphs)
        writer.exhibits(part.exhibits)

    writer.new_page(wide=True)
    writer.text("Supplement", "Heading 1")
    writer.exhibits(exhibit for exhibit in draft.supplement if isinstance(exhibit.shows, Table))
    if figures := [exhibit for exhibit in draft.supplement if isinstance(exhibit.shows, Figure)]:
        writer.new_page(wide=False)
        writer.exhibits(figures)
    writer.document.save(file := io.BytesIO())
    return file.getvalue()


class _Writer:
    def __init__(self) -> None:
        self.document = _blank_document()
        self._width = SHORT_SIDE - 2 * MARGIN
        # Looking a style up by its name takes longer than writing a paragraph.
        self._styles = {name: self.document.styles[name].style_id for name in (*STYLES, "List Bullet")}

    def text(self, text: str, style: str = "Normal") -> Paragraph:
        paragraph = self.document.add_paragraph(printable(text))
        paragraph._p.style = self._styles[style]
        return paragraph

    def part(self, heading: str, paragraphs: Iterable[str]) -> None:
        self.text(heading, "Heading 2")
        for paragraph in paragraphs:
            self.text(paragraph)

    def new_page(self, *, wide: bool) -> None:
        page = self.document.add_section()
        page.orientation = WD_ORIENT.LANDSCAPE if wide else WD_ORIENT.PORTRAIT
        page.page_width, page.page_height = (LONG_SIDE, SHORT_SIDE) if wide else (SHORT_SIDE, LONG_SIDE)
        self._width = page.page_width - 2 * MARGIN

    def exhibits(self, exhibits: Iterable[Exhibit]) -> None:
        for exhibit in exhibits:
            if isinstance(exhibit.shows, Table):
                self._caption(paragraph := self.document.add_paragraph(), exhibit)
                paragraph.paragraph_format.keep_with_next = True
                add_table(self.document, exhibit.shows.lines, Emu(self._width))
            else:
                self._caption(paragraph := self._panels(exhibit.shows), exhibit)
                paragraph.paragraph_format.space_before = Pt(0)
            self.text("", TEXT_STYLE)

    def _caption(self, paragraph: Paragraph, exhibit: Exhibit) -> None:
        paragraph._p.style = self._styles["Caption"]
        paragraph.add_run(printable(f"{exhibit.label}. {exhibit.shows.title}. "))
        paragraph.add_run(printable(exhibit.shows.caption)).bold = False
        paragraph.paragraph_format.keep_together = True

    def _panels(self, figure: Figure) -> Paragraph:
        """In a table with no rules, so that their tops are level. Returns the place for the caption, its last row."""
        count = len(figure.panels)
        across = 2 if count == 4 else min(count, 3)
        rows = -(-count // across)
        grid, room = self.document.add_table(rows + 1, across), self._width / across - Cm(0.4)
        scale = min(LARGEST_SCALE, room / PANEL)
        cells = [cell for row in grid.rows for cell in row.cells]
        for i, cell in enumerate(cells[:-across]):
            paragraph = cell.paragraphs[0]
            paragraph._p.style = self._styles[TEXT_STYLE]
            paragraph.paragraph_format.keep_with_next = rows <= 3 or i >= (rows - 1) * across
            if i < count:
                if 1 < count <= len(string.ascii_lowercase):
                    paragraph.add_run(f"{string.ascii_lowercase[i]}\n").bold = True
                picture = paragraph.add_run().add_picture(io.BytesIO(figure.panels[i].files["png"]))
                fitted = min(scale, room / picture.width)
                picture.width, picture.height = Emu(round(picture.width * fitted)), Emu(round(picture.height * fitted))
                picture._inline.docPr.set("descr", printable(figure.panels[i].title))
        for row in grid.rows:
            row._tr.get_or_add_trPr().append(parse_xml(f"<w:cantSplit {nsdecls('w')}/>"))
        return cells[-across].merge(cells[-1]).paragraphs[0]


def _blank_document() -> Document:
    document = docx.Document()
    document.core_properties.author, document.core_properties.comments = "nestfold", ""
    for name, (size, before, after) in STYLES.items():
        style = document.styles[name]
        style.element.get_or_add_rPr()._remove_rFonts()  # the theme's fonts would win over a named one
        style.font.name, style.font.size, style.font.color.rgb = "Arial", Pt(size), RGBColor(0, 0, 0)
        spacing = style.paragraph_format
        spacing.space_before, spacing.space_after = Pt(before), Pt(after)
        spacing.line_spacing = 1.15 if name == "Normal" else 1
    page = document.sections[0]
    page.page_width, page.page_height = SHORT_SIDE, LONG_SIDE
    page.left_margin = page.right_margin = page.top_margin = page.bottom_margin = MARGIN
    footer = page.footer.paragraphs[0]
    footer.alignment = WD_ALIGN_PARAGRAPH.CENTER
    footer._p.append(parse_xml(f'<w:fldSimple {nsdecls("w")} w:instr="PAGE"><w:r><w:t>1</w:t></w:r></w:fldSimple>'))
    return document
