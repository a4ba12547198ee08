"""The human readers as points beside the models' ROC curves."""

import numpy as np

from orchestrator.evaluation.cases import Results
from orchestrator.evaluation.curves.roc import reader_points
from orchestrator.evaluation.panels import Panel, panels
from orchestrator.evaluation.scored import Scored
from orchestrator.report.content import Section
from orchestrator.report.figures.canvas import GUIDE, Gallery, legend, marker_style
from orchestrator.report.figures.performance import ROC_AXES, class_figure_name, classes_drawn, plot_curves


def draw_readers(gallery: Gallery, scored: Scored) -> None:
    if readers := panels(scored.results):
        for c in classes_drawn(scored.results.cases):
            _readers(gallery, scored.results, readers, c)


def _readers(gallery: Gallery, results: Results, readers: list[Panel], c: int) -> None:
    rows = np.unique(readers[-1].rows)
    cases, arms = results.cases.pooled.take(rows), [arm.take(rows) for arm in results.leading_arms]
    caption = "Each point is one reader. The curves pool the folds, on the cases that at least one reader answered."
    with gallery.panel(
        class_figure_name(cases, "readers", c), Section.READERS, f"ROC: {cases.classes[c]}", caption
    ) as axes:
        entries = [(line, arm.method) for line, arm in plot_curves(axes, results, cases, arms, "auroc", c)]
        for i, (group, own) in enumerate(reader_points(readers, c).items()):
            style = marker_style(i)
            style.update(color="black", markerfacecolor="white")
            entries.append((axes.plot(*np.transpose(own), linestyle="", **style)[0], group or "readers"))
        axes.plot([0, 1], [0, 1], **GUIDE)
        axes.set(**ROC_AXES)
        legend(axes, entries)
