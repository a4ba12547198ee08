"""Reliability diagrams, before and after calibration."""

from matplotlib.artist import Artist

from orchestrator.evaluation.curves.reliability import reliability
from orchestrator.evaluation.scored import Scored
from orchestrator.report.content import Section
from orchestrator.report.figures.canvas import GUIDE, UNIT, Gallery, legend, line_style, marker_style
from orchestrator.report.wording import at_fraction


def draw_calibration(gallery: Gallery, scored: Scored) -> None:
    results = scored.results
    cases, raw = results.cases, results.leading_arms
    subject = "the predicted class" if cases.positive is None else f"“{cases.classes[cases.positive]}”"
    caption = f"Probability of {subject}, in bins of about equal size, over all folds.{at_fraction(results)}"
    decided = [arm.decided for arm in raw if arm.decided]
    for name, title, arms in ("raw", "Raw probabilities", raw), ("calibrated", "After calibration", decided):
        if not arms:
            continue
        with gallery.panel(f"calibration-{name}", Section.CALIBRATION, title, caption) as axes:
            entries: list[tuple[Artist, str]] = []
            for arm in arms:
                claimed, happened, _ = reliability(cases, arm)
                i = results.methods.index(arm.method)
                entries.append(
                    (axes.plot(claimed, happened, markersize=4, **line_style(i) | marker_style(i))[0], arm.method)
                )
            axes.plot([0, 1], [0, 1], **GUIDE)
            axes.set(xlabel="Predicted probability", ylabel="Observed share", **UNIT)
            legend(axes, entries)
