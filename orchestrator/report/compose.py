"""A report's files, by name, from its results."""

from dataclasses import dataclass

import pandas as pd

from orchestrator.evaluation.analysis import analyse, marked_unfinished
from orchestrator.evaluation.cases import Results
from orchestrator.evaluation.saved_run import SavedRun
from orchestrator.report.account import Account
from orchestrator.report.canvas import Gallery
from orchestrator.report.exports import exported
from orchestrator.report.figures import draw_results
from orchestrator.report.gradcam import Maps, lesion_table
from orchestrator.report.output import PAGE
from orchestrator.report.page import gradcam_page, report_page
from orchestrator.report.selection import chosen_settings_table
from orchestrator.report.table import printable
from orchestrator.report.training_figures import draw_training


@dataclass(frozen=True)
class Composed:
    files: dict[str, bytes]
    tables: dict[str, pd.DataFrame]
    headline: str


def compose(results: Results, account: Account, run: SavedRun | None = None, *, images: bool = False) -> Composed:
    analysis = analyse(results, run.table("folds") if run else None)
    tables, gallery, overlays = list(analysis.tables), Gallery(bool(results.unfinished)), []
    if results.leading_arms:
        draw_results(gallery, results, analysis.scores)
    if run:
        draw_training(gallery, run, results)
        maps = Maps.of_run(run, results)
        overlays = [overlay for each in maps for overlay in each.overlays()]
        tables += filter(None, [chosen_settings_table(run, results, analysis.scores), lesion_table(results, maps)])
    if results.unfinished:
        tables = [marked_unfinished(table) for table in tables]

    files = {f"tables/{name}": content for name, content in exported(tables, analysis.lead).items()}
    files |= {f"figures/{picture.name}.svg": picture.svg for picture in gallery.pictures}
    files |= {"gradcam.html": gradcam_page(overlays)} if overlays else {}
    files[PAGE] = report_page(results, analysis.lead, tables, gallery.pictures, account, overlays if images else [])
    values = {table.name: table.values.reset_index(drop=True) for table in tables}
    return Composed(files, values, printable(analysis.lead[0]))
