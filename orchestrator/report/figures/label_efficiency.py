"""Each method's scores against the share of labels, with its fitted learning curve."""

from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator

from orchestrator.evaluation.curves.learning import TWICE, learning_curves
from orchestrator.evaluation.scored import Scored
from orchestrator.evaluation.tables.label_efficiency import efficiency_metrics
from orchestrator.report.content import Section
from orchestrator.report.figures.canvas import GUIDE, Gallery, legend, line_style, marker_style, slug
from orchestrator.report.wording import heading, metric_name

CAPTION = (
    "Points are the measured scores, on the same test patients at every fraction. Each line is a fitted inverse power "
    "law, with its 95% band. To the right of the grey line nothing was trained."
)
NEAREST_TICKS = 0.09  # as a share of the axis


def draw_label_efficiency(gallery: Gallery, scored: Scored) -> None:
    for metric in efficiency_metrics(scored.results) if len(scored.results.fractions) > 1 else []:
        name, title = f"label-efficiency-{slug(metric)}", f"{heading(metric)} by share of labels"
        with gallery.panel(name, Section.LABEL_EFFICIENCY, title, CAPTION) as axes:
            _curves(axes, scored, metric)


def _curves(axes: Axes, scored: Scored, metric: str) -> None:
    results, curves = scored.results, learning_curves(scored, metric)
    along = np.geomspace(results.fractions[0], TWICE, 30)
    entries: list[tuple[Artist, str]] = []
    for i, method in enumerate(results.methods):
        style: dict[str, Any] = line_style(i) | marker_style(i) | {"markersize": 4}
        if arms := [arm for arm in results.arms if arm.method == method and arm.complete]:
            measured = [100 * arm.fraction for arm in arms], [scored.scores[arm][metric].value for arm in arms]
            axes.plot(*measured, **style)[0].set_linestyle("none")
            entries.append((axes.plot([], [], **style)[0], method))
        if method in curves:
            fitted, low, high = curves[method].band(along)
            axes.plot(100 * along, fitted, **line_style(i))
            axes.fill_between(100 * along, low, high, color=style["color"], alpha=0.2 / len(curves) ** 0.5, linewidth=0)
    axes.axvline(100 * results.fractions[-1], **GUIDE)
    axes.set(xscale="log", xlabel="Labelled training patients (%, log scale)", ylabel=metric_name(metric))
    ticks = [TWICE]
    for fraction in reversed(results.fractions):
        if np.log(ticks[-1] / fraction) >= NEAREST_TICKS * np.log(TWICE / along[0]):
            ticks.append(fraction)
    axes.set_xticks(100 * np.array(ticks), [f"{100 * tick:g}" for tick in ticks])
    axes.xaxis.set_minor_locator(NullLocator())
    legend(axes, entries)
