"""Decision curves: the net benefit of acting on each method, on everyone or on no one."""

from matplotlib.artist import Artist

from orchestrator.evaluation.cases import Results
from orchestrator.evaluation.curves.roc import prevalence
from orchestrator.evaluation.scored import Scored
from orchestrator.evaluation.tables.decision_curve import decision_curve
from orchestrator.report.content import Section
from orchestrator.report.figures.canvas import GUIDE, Gallery, legend, line_style
from orchestrator.report.figures.performance import class_figure_name, classes_drawn
from orchestrator.report.wording import at_fraction


def draw_decision_curves(gallery: Gallery, scored: Scored) -> None:
    for c in classes_drawn(scored.results.cases):
        _decision_curves(gallery, scored.results, c)


def _decision_curves(gallery: Gallery, results: Results, c: int) -> None:
    cases, best = results.cases, prevalence(results.cases, c)
    caption = (
        "The net benefit of acting wherever the probability reaches a threshold, at this cohort's prevalence. A method "
        f"is of use at the thresholds where it lies above both treating all and treating none.{at_fraction(results)}"
    )
    name, title = class_figure_name(cases, "decision-curve", c), f"Decision curve: {cases.classes[c]}"
    with gallery.panel(name, Section.CALIBRATION, title, caption) as axes:
        entries: list[tuple[Artist, str]] = []
        for arm in results.leading_arms:
            curve, style = decision_curve(cases, arm, c), line_style(results.methods.index(arm.method))
            line = axes.plot(curve["threshold"], curve["estimate"], **style)[0]
            entries.append((line, f"{arm.method} ({curve['probabilities'][0]})"))
        entries.append((axes.plot(curve["threshold"], curve["treat_all"], **GUIDE)[0], "treat all"))
        entries.append((axes.plot([0, 1], [0, 0], color="black", linewidth=0.8, zorder=0)[0], "treat none"))
        axes.set(xlabel="Threshold probability", ylabel="Net benefit")
        axes.set(xlim=(0, curve["threshold"].max()), ylim=(-0.2 * best, 1.08 * best))
        legend(axes, entries)
