"""Every file in the report's `tables` folder."""

from collections.abc import Callable

from orchestrator.report.content import Content
from orchestrator.report.exports.latex import latex
from orchestrator.report.exports.markdown import markdown
from orchestrator.report.exports.spreadsheets import csv, workbook
from orchestrator.report.exports.word import word

DOCUMENTS: dict[str, Callable[[Content], bytes]] = {
    "results.xlsx": workbook,
    "results.md": markdown,
    "results.tex": latex,
    "results.docx": word,
}


def all_exports(content: Content) -> dict[str, bytes]:
    tables = {f"{name}.csv": csv(values) for name, values in content.values.items()}
    return tables | {name: export(content) for name, export in DOCUMENTS.items()}
