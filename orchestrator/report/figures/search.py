"""Each searched setting against its candidates' inner scores."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.ticker import LogLocator, NullLocator

from orchestrator.evaluation.cases import Arm, Results
from orchestrator.evaluation.scored import Scored
from orchestrator.evaluation.tables.search import at_edge
from orchestrator.report.content import Section
from orchestrator.report.figures.canvas import Gallery, arm_name, legend, marker_style, slug, wrapped
from orchestrator.report.wording import at_fraction, metric_name, setting_text
from orchestrator.study.ranges import Range


def draw_search(gallery: Gallery, scored: Scored) -> None:
    if scored.run is None:
        return
    for arm in scored.results.leading_arms:
        if len(candidates := scored.run.candidates(arm.method, arm.fraction)):
            for name, searched in scored.run.ranges(arm.method).items():
                _search(gallery, scored.results, arm, candidates, name, searched)


def _search(gallery: Gallery, results: Results, arm: Arm, candidates: pd.DataFrame, name: str, searched: Range) -> None:
    kind, values = searched.kind, searched.values
    if all(type(value) in (int, float) for value in values):
        values = tuple(sorted(values))

    def positions(rows: pd.DataFrame) -> list[Any]:
        return [values.index(each[name]) if kind == "choice" else each[name] for each in rows["settings"]]

    caption = (
        "Every outer fold's candidates, with their inner scores. Settings vary together, and those that lost may "
        "have been scored on fewer folds, so a trend is only a hint. "
        f"Where the chosen values lie at an edge, a wider range may do better.{at_fraction(results)}"
    )
    chosen = candidates[candidates["chosen"]]
    with gallery.panel(
        f"{arm_name(results, 'search', arm)}-{slug(name)}", Section.TRAINING, arm.method, caption
    ) as axes:
        entries: list[tuple[Artist, str]] = []
        for full, rows in candidates.groupby(candidates["budget"] == 1):
            grey, size, label = ("0.25", 7, "trained in full") if full else ("0.6", 5, "stopped early")
            dots = axes.plot(positions(rows), rows["score"], ".", color=grey, markersize=size)[0]
            entries.append((dots, label if (candidates["budget"] < 1).any() else "tried"))
        edges = np.array([at_edge(each[name], searched) for each in chosen["settings"]], bool)
        for style, (rows, label) in enumerate([(chosen[~edges], "chosen"), (chosen[edges], "chosen, at an edge")]):
            if len(rows):
                entries.append(
                    (axes.plot(positions(rows), rows["score"], linestyle="", **marker_style(style))[0], label)
                )
        if kind == "choice":
            names = [wrapped(setting_text(name, value), max(4, 40 // len(values)), 3) for value in values]
            axes.set_xticks(range(len(values)), names)
            axes.set_xlim(-0.5, len(values) - 0.5)
        else:
            axes.update_datalim([(end, 0) for end in values], updatey=False)
        if kind == "log":
            axes.set_xscale("log")
            steps = (1,) if values[1] > 200 * values[0] else (1, 3) if values[1] > 20 * values[0] else (1, 2, 5)
            axes.xaxis.set(major_locator=LogLocator(subs=steps, numticks=6), minor_locator=NullLocator())
            axes.xaxis.set_major_formatter("{x:g}")
        axes.set(xlabel=wrapped(name, 40, 1), ylabel=f"Inner {metric_name(results.metric)}")
        legend(axes, entries)
