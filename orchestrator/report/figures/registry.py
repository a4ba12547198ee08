"""Every figure of the report."""

from collections.abc import Callable
from dataclasses import replace

from orchestrator.evaluation.scored import Scored
from orchestrator.report.content import Picture
from orchestrator.report.figures.calibration import draw_calibration
from orchestrator.report.figures.canvas import Gallery
from orchestrator.report.figures.confusion import draw_confusion
from orchestrator.report.figures.decision_curve import draw_decision_curves
from orchestrator.report.figures.embeddings import draw_embeddings
from orchestrator.report.figures.label_efficiency import draw_label_efficiency
from orchestrator.report.figures.performance import draw_overview, draw_roc_and_precision_recall
from orchestrator.report.figures.readers import draw_readers
from orchestrator.report.figures.search import draw_search
from orchestrator.report.figures.training import draw_training

# Each draws those of its figures that apply, and has a title for their caption. A section shows them in this order.
DRAWERS: dict[Callable[[Gallery, Scored], None], str] = {
    draw_overview: "The methods side by side",
    draw_roc_and_precision_recall: "ROC and precision-recall curves",
    draw_label_efficiency: "Learning curves",
    draw_confusion: "Confusion matrices",
    draw_calibration: "Calibration curves",
    draw_decision_curves: "Decision curves",
    draw_readers: "Models and readers",
    draw_search: "The search for settings",
    draw_training: "Training curves",
    draw_embeddings: "The encoders' features",
}


def all_figures(scored: Scored) -> list[Picture]:
    pictures: list[Picture] = []
    for draw, subject in DRAWERS.items() if scored.results.leading_arms else []:
        gallery = Gallery(bool(scored.results.unfinished))
        draw(gallery, scored)
        pictures += [replace(picture, subject=subject) for picture in gallery.pictures]
    return pictures
