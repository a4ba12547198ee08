"""Every figure of the report."""

from collections.abc import Callable

from orchestrator.evaluation.scored import Scored
from orchestrator.report.content import Picture
from orchestrator.report.figures.calibration import draw_calibration
from orchestrator.report.figures.canvas import Gallery
from orchestrator.report.figures.confusion import draw_confusion
from orchestrator.report.figures.embeddings import draw_embeddings
from orchestrator.report.figures.label_efficiency import draw_label_efficiency
from orchestrator.report.figures.performance import draw_overview, draw_roc_and_precision_recall
from orchestrator.report.figures.readers import draw_readers
from orchestrator.report.figures.search import draw_search
from orchestrator.report.figures.training import draw_training

# Within a section of the page, figures come in this order. Each of these draws those that apply.
DRAWERS: list[Callable[[Gallery, Scored], None]] = [
    draw_overview,
    draw_roc_and_precision_recall,
    draw_label_efficiency,
    draw_confusion,
    draw_calibration,
    draw_readers,
    draw_search,
    draw_training,
    draw_embeddings,
]


def all_figures(scored: Scored) -> list[Picture]:
    gallery = Gallery(bool(scored.results.unfinished))
    for draw in DRAWERS if scored.results.leading_arms else []:
        draw(gallery, scored)
    return gallery.pictures
