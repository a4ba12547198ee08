"""Each method's confusion matrix."""

import numpy as np

from orchestrator.evaluation.cases import Arm, Results
from orchestrator.evaluation.scored import Scored
from orchestrator.evaluation.tables.classes import confusion_of
from orchestrator.report.content import Section
from orchestrator.report.figures.canvas import MOST_CLASSES_DRAWN, Gallery, arm_name, wrapped
from orchestrator.report.wording import at_fraction


def draw_confusion(gallery: Gallery, scored: Scored) -> None:
    if len(scored.results.cases.classes) <= MOST_CLASSES_DRAWN:
        for arm in scored.results.leading_arms:
            _confusion(gallery, scored.results, arm)


def _confusion(gallery: Gallery, results: Results, arm: Arm) -> None:
    cases, size = results.cases, len(results.cases.classes)
    counts, shares = confusion_of(cases, arm)
    over = "folds and repeats" if cases.repeats > 1 else "folds"
    caption = f"Held-out predictions summed over {over}, shaded by their share of the true class.{at_fraction(results)}"
    with gallery.panel(arm_name(results, "confusion", arm), Section.CLASSES, arm.method, caption) as axes:
        edges = np.arange(size + 1) - 0.5
        axes.pcolormesh(edges, edges, shares, cmap="Blues", vmin=0, vmax=1)
        for (truth, said), count in np.ndenumerate(counts):
            text = f"{count}\n{shares[truth, said]:.0%}" if size <= 5 else str(count)
            colour = "white" if shares[truth, said] > 0.6 else "black"
            axes.text(said, truth, text, ha="center", va="center", color=colour, fontsize=10 if size <= 5 else 7)
        names = [wrapped(name, 12, 4) if size <= 3 else wrapped(name, 24, 1) for name in cases.classes]
        axes.set_xticks(range(size), names, rotation=0 if size <= 3 else 90)
        axes.set_yticks(range(size), names)
        axes.set(xlabel="Predicted", ylabel="True class", ylim=(size - 0.5, -0.5))
        axes.tick_params(length=0)
        axes.spines[:].set_visible(False)
