"""The outer models' training losses."""

import pandas as pd
from matplotlib.artist import Artist
from matplotlib.ticker import MaxNLocator

from orchestrator.evaluation.cases import Arm, Results
from orchestrator.evaluation.curves.training import loss_curves
from orchestrator.evaluation.scored import Scored
from orchestrator.report.content import Section
from orchestrator.report.figures.canvas import Gallery, arm_name, legend, line_style
from orchestrator.report.wording import at_fraction


def draw_training(gallery: Gallery, scored: Scored) -> None:
    if scored.run is None:
        return
    for arm in scored.results.leading_arms:
        if len(curves := scored.run.rows_of("curves", arm.method, arm.fraction)):
            _training(gallery, scored.results, arm, curves)


def _training(gallery: Gallery, results: Results, arm: Arm, curves: pd.DataFrame) -> None:
    caption = (
        "Training loss of each outer fold's model. Stages follow one another. Losses of different stages or "
        f"methods need not be comparable.{at_fraction(results)}"
    )
    with gallery.panel(arm_name(results, "training", arm), Section.TRAINING, arm.method, caption) as axes:
        stages, lines = list(curves["stage"].unique()), dict[str, Artist]()
        for stage, epochs, losses in loss_curves(curves):
            style = line_style(stages.index(stage))
            style.update(linewidth=1, alpha=0.8, marker="." if len(losses) < 4 else "")
            lines[stage] = axes.plot(epochs, losses, **style)[0]
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
        axes.set(xlabel="Epoch", ylabel="Training loss")
        if len(lines) > 1:
            legend(axes, [(line, stage) for stage, line in lines.items()])
