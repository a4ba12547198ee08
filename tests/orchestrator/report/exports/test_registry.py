"""Users' text stays text in every format."""

import csv
import html
import re
import shutil
import subprocess
from xml.etree import ElementTree

import docx
import openpyxl
import pytest
from markdown_it import MarkdownIt

from orchestrator.commands.report import report_run
from orchestrator.report.exports.latex import escaped
from orchestrator.report.wording import printable
from tests.orchestrator.evaluation.synthetic import HOSTILE, write_run

pytestmark = pytest.mark.slow
NAMES = [printable(name) for name in HOSTILE]


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    """Each hostile name is a class, and two are methods as well."""
    return report_run(write_run(tmp_path_factory.mktemp("hostile") / "run", HOSTILE[::3], classes=HOSTILE, folds=2))


@pytest.fixture
def tables(report):
    return report.html.parent / "tables"


@pytest.mark.slow
def test_csv_cells_are_inert_and_numbers_are_untouched(report, tables):
    cells = [cell for file in tables.glob("*.csv") for row in csv.reader(file.read_text().splitlines()) for cell in row]
    assert "'=1+1" in cells
    assert not [cell for cell in cells if re.match(r"[=+@]|-\D|'-?[\d.]+$", cell)]


def test_the_workbook_holds_text_as_text_and_numbers_as_numbers(report, tables):
    book = openpyxl.load_workbook(tables / "results.xlsx")
    assert book.sheetnames == [*report.tables, "about"]
    assert not {cell.data_type for sheet in book for row in sheet for cell in row} & {"f", "e"}  # formula, error
    assert {cell.value for cell in book["per_class"]["C"][1:]} == set(NAMES)
    assert [cell.value for cell in book["summary"]["D"][1:]] == pytest.approx(
        [None if value != value else value for value in report.tables["summary"]["estimate"]]
    )


def test_word_holds_the_names_in_its_tables(tables):
    document = docx.Document(tables / "results.docx")
    assert set(NAMES) <= {cell.text for table in document.tables for row in table.rows for cell in row.cells}


@pytest.mark.parametrize("form", ["html", "markdown"])
def test_pages_show_the_names_as_text(report, tables, form):
    page = report.html.read_text()
    if form == "markdown":
        page = MarkdownIt("commonmark").enable("table").render((tables / "results.md").read_text())
    cells = {" ".join(html.unescape(cell).split()) for cell in re.findall("<td[^>]*>([^<]*)</td>", page)}
    assert {" ".join(name.split()) for name in NAMES} <= cells
    assert "<b>" not in page


def test_figures_show_the_names_as_text_and_stay_in_their_folder(report):
    assert {file.parent.name for file in report.figures.values()} == {"figures"}
    assert all(re.fullmatch("[a-z0-9-]+", name) for name in report.figures)
    texts = {name: " ".join(ElementTree.parse(file).getroot().itertext()) for name, file in report.figures.items()}
    assert all(" ".join(name.split()) in texts["tsne-1-1-1"] for name in NAMES)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_latex_compiles_whatever_the_letters(tables, tmp_path):
    letters = escaped(" ".join(map(chr, [*range(0x250), *range(0x370, 0x400), *range(0x2010, 0x2030), 0x2264, 0x2265])))
    source = (tables / "results.tex").read_text().replace(r"\end{document}", letters + r"\end{document}")
    (tmp_path / "results.tex").write_text(source)
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "-draftmode", "results.tex"]
    compiled = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert compiled.returncode == 0, compiled.stdout[-2000:]
    assert r"\toprule" in source
