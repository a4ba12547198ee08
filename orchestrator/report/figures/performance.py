"""The methods side by side, and their ROC and precision-recall curves."""

from collections.abc import Iterator

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from orchestrator.evaluation.cases import Arm, Cases, Results
from orchestrator.evaluation.curves.roc import GRID, detected_classes, mean_curve, prevalence
from orchestrator.evaluation.scored import Scored, Scores
from orchestrator.report.content import Section
from orchestrator.report.figures.canvas import (
    GUIDE,
    MOST_CLASSES_DRAWN,
    UNIT,
    Gallery,
    legend,
    line_style,
    marker_style,
    slug,
)
from orchestrator.report.wording import at_fraction, heading, number

ROC_AXES = {"xlabel": "1 - specificity", "ylabel": "Sensitivity", **UNIT}


def draw_overview(gallery: Gallery, scored: Scored) -> None:
    results, scores = scored.results, scored.scores
    if len(results.leading_arms) < 2:
        return
    arms, title = results.leading_arms, f"{heading(results.metric)} with its 95% interval"
    # With two classes it stands beside the curves, under their caption.
    alone = f"Each method's score on the test patients, with its 95% interval.{at_fraction(results)}"
    caption = alone if results.cases.positive is None else _results_caption(results)
    with gallery.panel("overview", Section.RESULTS, title, caption) as axes:
        entries: list[tuple[Artist, str]] = []
        for x, arm in enumerate(arms):
            estimate, style = scores[arm][results.metric], marker_style(results.methods.index(arm.method))
            if len(estimate.folds) > 1:
                axes.plot(np.full(len(estimate.folds), x + 0.2), estimate.folds, ".", color="#999999", markersize=4)
            axes.plot([x, x], [estimate.ci_low, estimate.ci_high], color=style["color"])
            entries.append((axes.plot(x, estimate.value, linestyle="", **style)[0], arm.method))
        axes.set(xticks=[], xlim=(-0.6, len(arms) - 0.3), ylabel=heading(results.metric))
        axes.set_xlabel("Method (grey dots: single folds)" if len(results.cases.folds) > 1 else "Method")
        legend(axes, entries)


def draw_roc_and_precision_recall(gallery: Gallery, scored: Scored) -> None:
    for metric in ("auroc", "auprc"):
        for c in classes_drawn(scored.results.cases):
            _curves(gallery, scored.results, scored.scores, metric, c)


def classes_drawn(cases: Cases) -> list[int]:
    """Those that get a curve."""
    wanted = detected_classes(cases)
    return wanted if len(wanted) <= MOST_CLASSES_DRAWN else []


def plot_curves(
    axes: Axes, results: Results, cases: Cases, arms: list[Arm], metric: str, c: int
) -> Iterator[tuple[Artist, Arm]]:
    for arm in arms:
        if (curve := mean_curve(cases, arm, metric, c)) is not None:
            x, y = (np.r_[0, GRID], np.r_[0, curve]) if metric == "auroc" else (GRID, curve)
            yield axes.plot(x, y, **line_style(results.methods.index(arm.method)))[0], arm


def class_figure_name(cases: Cases, kind: str, c: int) -> str:
    return kind if cases.positive is not None else f"{kind}-{c + 1}-{slug(cases.classes[c])}".rstrip("-")


def _results_caption(results: Results) -> str:
    folds = "Curves combine the test folds, as the scores do. " if len(results.cases.folds) > 1 else ""
    rest = "Each class is set against the rest. " if results.cases.positive is None else ""
    return f"{folds}{rest}Brackets give the AUROC or AUPRC; grey lines show chance.{at_fraction(results)}"


def _curves(gallery: Gallery, results: Results, scores: Scores, metric: str, c: int) -> None:
    cases = results.cases
    kind, title = ("roc", "ROC") if metric == "auroc" else ("precision-recall", "Precision-recall")
    name = class_figure_name(cases, kind, c)
    section = Section.CLASSES if cases.positive is None else Section.RESULTS
    with gallery.panel(name, section, f"{title}: {cases.classes[c]}", _results_caption(results)) as axes:
        lines = plot_curves(axes, results, cases, results.leading_arms, metric, c)
        entries = [(line, f"{arm.method} ({number(scores[arm][f'{metric}/{c}'].value)})") for line, arm in lines]
        axes.plot([0, 1], [0, 1] if metric == "auroc" else [prevalence(cases, c)] * 2, **GUIDE)
        axes.set(**ROC_AXES if metric == "auroc" else {"xlabel": "Recall", "ylabel": "Precision", **UNIT})
        legend(axes, entries)
