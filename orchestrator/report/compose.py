"""From an analysis to a report's content, and from that to its files."""

from collections.abc import Sequence
from dataclasses import replace

from orchestrator.evaluation.analysis import Analysis
from orchestrator.report.content import Account, Content
from orchestrator.report.exports.registry import all_exports
from orchestrator.report.figures.overlays import all_overlays
from orchestrator.report.figures.registry import all_figures
from orchestrator.report.fold_names import fold_names, with_fold_column, with_folds_named
from orchestrator.report.output import PAGE
from orchestrator.report.pages.html import gradcam_page, report_page
from orchestrator.report.tables.registry import shown_tables
from orchestrator.report.text.caveats import caveats
from orchestrator.report.text.headline import headline


def compose(analysis: Analysis, account: Account, notes: Sequence[str]) -> Content:
    """`notes` are caveats about where the predictions came from."""
    scored = analysis.scored
    folds = fold_names(scored.run)
    tables = shown_tables(scored.results, {name: with_folds_named(own, folds) for name, own in analysis.tables.items()})
    values = {name: with_fold_column(analysis.tables[name], folds).reset_index(drop=True) for name in tables}
    if unfinished := bool(scored.results.unfinished):
        # Each table says so itself, since it may travel alone.
        tables = {name: replace(table, title=f"{table.title} (unfinished run)") for name, table in tables.items()}
        values = {name: table.assign(run="unfinished") for name, table in values.items()}
    lead = [headline(analysis), *notes, *caveats(analysis)]
    return Content(lead, values, tables, all_figures(scored), all_overlays(scored), account, unfinished)


def files_of(content: Content, *, images: bool = False) -> dict[str, bytes]:
    """By their paths in the report's folder. With `images`, patients' pictures enter the main page too."""
    files = {f"tables/{name}": exported for name, exported in all_exports(content).items()}
    for picture in content.pictures:
        files |= {f"figures/{picture.name}.{ending}": drawn for ending, drawn in picture.files.items()}
    files |= {"gradcam.html": gradcam_page(content.overlays)} if content.overlays else {}
    return files | {PAGE: report_page(content, images=images)}
