"""The outer models' training losses, beside the inner folds' held-out losses and scores."""

from typing import Any

import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from orchestrator.evaluation.curves.training import held_out_curves, loss_curves
from orchestrator.evaluation.scored import Scored
from orchestrator.report.content import Section
from orchestrator.report.figures.canvas import COLOURS, Gallery, arm_name, legend, line_style
from orchestrator.report.wording import at_fraction, metric_name

HELD_OUT: dict[str, Any] = {"color": COLOURS[-1], "linewidth": 1, "alpha": 0.7, "marker": "o", "markersize": 3}


def draw_training(gallery: Gallery, scored: Scored) -> None:
    if (run := scored.run) is None:
        return
    results, metric = scored.results, metric_name(scored.results.metric)
    caption = "Training loss of each outer fold's model. Stages follow one another. "
    if len(run.table("inner_curves")):
        caption += (
            f"Black points are the chosen settings' cross-entropy and {metric} on the inner folds, as a mean for each "
            "outer fold. No test fold is scored here. "
        )
    caption += f"Losses of different stages or methods need not be comparable.{at_fraction(results)}"
    for arm in results.leading_arms:
        curves, inner = (run.rows_of(name, arm.method, arm.fraction) for name in ("curves", "inner_curves"))
        if curves.empty:
            continue
        with gallery.panel(arm_name(results, "training", arm), Section.TRAINING, arm.method, caption) as axes:
            _losses(axes, curves, inner)
            epochs = axes.get_xlim()
        if inner.duplicated(["repeat", "outer", "inner"]).any():  # else it has only its end, which is in the tables
            with gallery.panel(arm_name(results, "held-out", arm), Section.TRAINING, arm.method, caption) as axes:
                _held_out(axes, inner, "score")
                _epoch_axis(axes)
                axes.set(xlim=epochs, ylabel=f"Inner {metric}")


def _losses(axes: Axes, curves: pd.DataFrame, inner: pd.DataFrame) -> None:
    stages, lines = list(curves["stage"].unique()), dict[str, Artist]()
    for stage, epochs, losses in loss_curves(curves):
        style = line_style(stages.index(stage))
        style.update(linewidth=1, alpha=0.8, marker="." if len(losses) < 4 else "")
        lines[stage] = axes.plot(epochs, losses, **style)[0]
    entries = [(line, f"Training: {stage}" if len(lines) > 1 else "Training") for stage, line in lines.items()]
    entries += [(line, "Inner folds, held out") for line in _held_out(axes, inner, "held_out_loss")[:1]]
    _epoch_axis(axes)
    axes.set(ylabel="Loss" if len(inner) else "Training loss")
    if len(entries) > 1:
        legend(axes, entries)


def _held_out(axes: Axes, inner: pd.DataFrame, column: str) -> list[Artist]:
    return [axes.plot(curve.index, curve, **HELD_OUT)[0] for curve in held_out_curves(inner, column)]


def _epoch_axis(axes: Axes) -> None:
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
    axes.set(xlabel="Epoch")
