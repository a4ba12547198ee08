"""The figures that need a run's own files: the search, the training curves and the embeddings."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

from orchestrator.evaluation.cases import Arm, Results
from orchestrator.evaluation.performance import at_fraction
from orchestrator.evaluation.saved_run import SavedRun
from orchestrator.report.canvas import Gallery, legend, look, marks, slug, wrapped
from orchestrator.report.figures import arm_name
from orchestrator.report.selection import Range, at_edge, ranges_of, setting_text
from orchestrator.report.table import metric_name
from orchestrator.report.tsne import tsne

SECTION = "Search and training"
MOST_EMBEDDED, FEWEST_EMBEDDED = 300, 8


def draw_training(gallery: Gallery, run: SavedRun, results: Results) -> None:
    for arm in results.leading_arms:
        candidates = run.candidates(arm.method, arm.fraction)
        for name, searched in ranges_of(run.study["methods"][arm.method]).items():
            if len(candidates):
                _search(gallery, results, arm, candidates, name, searched)
    for arm in results.leading_arms:
        curves = run.rows_of("curves", arm.method, arm.fraction)
        if len(curves):
            _training(gallery, results, arm, curves)
    for arm in results.leading_arms:
        predictions, embeddings = next(run.outer_arrays(arm, "embeddings"), (pd.DataFrame(), np.empty(0)))
        if len(embeddings) >= FEWEST_EMBEDDED and np.isfinite(embeddings).all():
            _embeddings(gallery, results, arm, predictions["label"].to_numpy(), embeddings)


def _search(gallery: Gallery, results: Results, arm: Arm, candidates: pd.DataFrame, name: str, searched: Range) -> None:
    kind, values = searched

    def positions(rows: pd.DataFrame) -> list[Any]:
        return [values.index(each[name]) if kind == "choice" else each[name] for each in rows["settings"]]

    caption = (
        "Every outer fold's candidates, with their inner scores. Settings vary together, so a trend is only a hint. "
        f"Where the chosen values lie at an edge, a wider range may do better.{at_fraction(results)}"
    )
    chosen = candidates[candidates["chosen"]]
    with gallery.panel(f"{arm_name(results, 'search', arm)}-{slug(name)}", SECTION, arm.method, caption) as axes:
        entries: list[tuple[Artist, str]] = []
        for budget, rows in candidates.groupby("budget"):
            grey = str(0.85 - 0.6 * budget**0.5)
            dots = axes.plot(positions(rows), rows["score"], ".", color=grey, markersize=4 + 3 * budget)[0]
            entries.append((dots, f"{budget:.0%} of the epochs"))
        edges = np.array([at_edge(each[name], searched) for each in chosen["settings"]], bool)
        for style, (rows, label) in enumerate([(chosen[~edges], "chosen"), (chosen[edges], "chosen, at an edge")]):
            if len(rows):
                entries.append((axes.plot(positions(rows), rows["score"], linestyle="", **marks(style))[0], label))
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


def _training(gallery: Gallery, results: Results, arm: Arm, curves: pd.DataFrame) -> None:
    caption = (
        "Training loss of each outer fold's model. Stages follow one another. Losses of different stages or "
        f"methods need not be comparable.{at_fraction(results)}"
    )
    with gallery.panel(arm_name(results, "training", arm), SECTION, arm.method, caption) as axes:
        stages, lines = list(curves["stage"].unique()), dict[str, Artist]()
        # An ensemble's members are saved one after another.
        curves = curves.assign(member=curves.groupby(["repeat", "outer", "stage", "epoch"]).cumcount())
        curves = curves.assign(step=curves.groupby(["repeat", "outer", "member"]).cumcount() + 1)
        for (*_, stage), own in curves.groupby(["repeat", "outer", "member", "stage"], sort=False):
            style = look(stages.index(stage))
            style.update(linewidth=1, alpha=0.8, marker="." if len(own) < 4 else "")
            lines[stage] = axes.plot(own["step"], own["loss"], **style)[0]
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
        axes.set(xlabel="Epoch", ylabel="Training loss")
        if len(lines) > 1:
            legend(axes, [(line, stage) for stage, line in lines.items()])


def _embeddings(gallery: Gallery, results: Results, arm: Arm, labels: np.ndarray, embeddings: np.ndarray) -> None:
    kept = np.sort(np.random.default_rng(0).permutation(len(labels))[:MOST_EMBEDDED])
    perplexity = min(30, (len(kept) - 1) // 3)
    positions = tsne(embeddings[kept].reshape(len(kept), -1), perplexity)
    caption = (
        f"t-SNE (perplexity {perplexity}) of {len(kept)} held-out samples, as one outer fold's model embeds them. The "
        f"sizes of clusters and the gaps between them mean little.{at_fraction(results)}"
    )
    with gallery.panel(arm_name(results, "tsne", arm), SECTION, arm.method, caption) as axes:
        entries: list[tuple[Artist, str]] = []
        for c, name in enumerate(results.cases.classes):
            own = positions[labels[kept] == name]
            entries.append((axes.plot(*own.T, linestyle="", markersize=4.5, alpha=0.8, **marks(c))[0], name))
        axes.set(xticks=[], yticks=[], xlabel="t-SNE 1", ylabel="t-SNE 2")
        legend(axes, entries)
