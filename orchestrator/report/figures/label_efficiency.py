"""Each method's score against the share of labels."""

import numpy as np
from matplotlib.artist import Artist

from orchestrator.evaluation.cases import Results
from orchestrator.evaluation.scored import Scored, Scores
from orchestrator.evaluation.tables.label_efficiency import efficiency_metrics
from orchestrator.report.content import Section
from orchestrator.report.figures.canvas import Gallery, legend, line_style, marker_style, slug
from orchestrator.report.wording import heading, metric_name


def draw_label_efficiency(gallery: Gallery, scored: Scored) -> None:
    if len(scored.results.fractions) > 1:
        for metric in efficiency_metrics(scored.results):
            _label_efficiency(gallery, scored.results, scored.scores, metric)


def _label_efficiency(gallery: Gallery, results: Results, scores: Scores, metric: str) -> None:
    caption = "Each score with its 95% interval. The test patients are the same at every fraction."
    shares = 100 * np.array(results.fractions)
    title = f"{heading(metric)} by share of labels"
    with gallery.panel(f"label-efficiency-{slug(metric)}", Section.LABEL_EFFICIENCY, title, caption) as axes:
        entries: list[tuple[Artist, str]] = []
        for i, method in enumerate(results.methods):
            arms = [arm for arm in results.arms if arm.method == method and arm.complete]
            if estimates := [scores[arm][metric] for arm in arms]:
                apart = np.diff(shares).min() * 0.3 * ((i + 0.5) / len(results.methods) - 0.5)
                x, style = [100 * arm.fraction + apart for arm in arms], line_style(i) | marker_style(i)
                low, high = [each.ci_low for each in estimates], [each.ci_high for each in estimates]
                axes.vlines(x, low, high, color=style["color"], linewidth=1, alpha=0.6)
                entries.append((axes.plot(x, [each.mean for each in estimates], markersize=4, **style)[0], method))
        if len(shares) <= 6:
            axes.set_xticks(shares, [f"{share:g}" for share in shares])
        axes.set(xlabel="Labelled training patients (%)", ylabel=metric_name(metric))
        legend(axes, entries)
