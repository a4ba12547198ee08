"""The figures that predictions alone can give."""

from collections.abc import Iterator

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from orchestrator.evaluation import calibration
from orchestrator.evaluation.cases import Arm, Cases, Results
from orchestrator.evaluation.comparisons import efficiency_metrics
from orchestrator.evaluation.metrics import confusion_matrix, operating_points
from orchestrator.evaluation.performance import Scores, at_fraction
from orchestrator.evaluation.reader_study import Panel, panels
from orchestrator.report.canvas import GUIDE, Gallery, legend, look, marks, slug, wrapped
from orchestrator.report.table import heading, metric_name, number

GRID = np.linspace(0, 1, 201)
UNIT = {"xlim": (-0.02, 1.02), "ylim": (-0.02, 1.02)}
ROC_AXES = {"xlabel": "1 - specificity", "ylabel": "Sensitivity", **UNIT}
MOST_CLASSES_DRAWN = 12


def draw_results(gallery: Gallery, results: Results, scores: Scores) -> None:
    cases = results.cases
    if len(results.leading_arms) > 1:
        _overview(gallery, results, scores)
    present = np.unique(cases.labels).tolist() if cases.positive is None else [cases.positive]
    drawn = present if len(np.unique(cases.labels)) > 1 and len(present) <= MOST_CLASSES_DRAWN else []
    for metric in ("auroc", "auprc"):
        for c in drawn:
            _curves(gallery, results, scores, metric, c)
    if len(results.fractions) > 1:
        for metric in efficiency_metrics(results):
            _label_efficiency(gallery, results, scores, metric)
    if len(cases.classes) <= MOST_CLASSES_DRAWN:
        for arm in results.leading_arms:
            _confusion(gallery, results, arm)
    _calibration(gallery, results)
    if readers := panels(results):
        for c in drawn:
            _readers(gallery, results, readers, c)


def arm_name(results: Results, kind: str, arm: Arm) -> str:
    """A figure's file name. The number keeps apart methods whose names differ only in what a file name cannot hold."""
    return f"{kind}-{results.methods.index(arm.method) + 1}-{slug(arm.method)}".rstrip("-")


def mean_curve(cases: Cases, arm: Arm, metric: str, c: int) -> np.ndarray | None:
    """The folds' mean sensitivity at each false positive rate of GRID, or their mean precision at each recall."""
    curves = []
    for rows in cases.folds.values():
        _, hits, misses = operating_points(cases.labels[rows] == c, arm.probabilities[rows, c])
        if hits[-1] and misses[-1]:
            if metric == "auroc":
                curves.append(np.interp(GRID, np.r_[0, misses / misses[-1]], np.r_[0, hits / hits[-1]]))
            else:
                curves.append((hits / (hits + misses))[np.searchsorted(hits / hits[-1], np.maximum(GRID, 1e-9))])
    return np.mean(curves, axis=0) if curves else None


def _plot_curves(
    axes: Axes, results: Results, cases: Cases, arms: list[Arm], metric: str, c: int
) -> Iterator[tuple[Artist, Arm]]:
    for arm in arms:
        if (curve := mean_curve(cases, arm, metric, c)) is not None:
            x, y = (np.r_[0, GRID], np.r_[0, curve]) if metric == "auroc" else (GRID, curve)
            yield axes.plot(x, y, **look(results.methods.index(arm.method)))[0], arm


def _class_name(cases: Cases, kind: str, c: int) -> str:
    return kind if cases.positive is not None else f"{kind}-{c + 1}-{slug(cases.classes[c])}".rstrip("-")


def _results_caption(results: Results) -> str:
    folds = "Curves are means over the outer folds. " if len(results.cases.folds) > 1 else ""
    rest = "Each class is set against the rest. " if results.cases.positive is None else ""
    return f"{folds}{rest}Brackets give the area; grey lines show chance.{at_fraction(results)}"


def _overview(gallery: Gallery, results: Results, scores: Scores) -> None:
    arms, title = results.leading_arms, f"{heading(results.metric)} with its 95% interval"
    # With two classes it stands beside the curves, under their caption.
    caption = at_fraction(results) if results.cases.positive is None else _results_caption(results)
    with gallery.panel("overview", "Results", title, caption) as axes:
        entries: list[tuple[Artist, str]] = []
        for x, arm in enumerate(arms):
            estimate, style = scores[arm][results.metric], marks(results.methods.index(arm.method))
            if len(estimate.folds) > 1:
                axes.plot(np.full(len(estimate.folds), x + 0.2), estimate.folds, ".", color="#999999", markersize=4)
            axes.plot([x, x], [estimate.ci_low, estimate.ci_high], color=style["color"])
            entries.append((axes.plot(x, estimate.mean, linestyle="", **style)[0], arm.method))
        axes.set(xticks=[], xlim=(-0.6, len(arms) - 0.3), ylabel=heading(results.metric))
        axes.set_xlabel("Method (grey dots: single folds)" if len(results.cases.folds) > 1 else "Method")
        legend(axes, entries)


def _curves(gallery: Gallery, results: Results, scores: Scores, metric: str, c: int) -> None:
    cases = results.cases
    kind, title = ("roc", "ROC") if metric == "auroc" else ("precision-recall", "Precision-recall")
    name = _class_name(cases, kind, c)
    section = "Classes and errors" if cases.positive is None else "Results"
    with gallery.panel(name, section, f"{title}: {cases.classes[c]}", _results_caption(results)) as axes:
        lines = _plot_curves(axes, results, cases, results.leading_arms, metric, c)
        entries = [(line, f"{arm.method} ({number(scores[arm][f'{metric}/{c}'].mean)})") for line, arm in lines]
        axes.plot([0, 1], [0, 1] if metric == "auroc" else [np.mean(cases.labels == c)] * 2, **GUIDE)
        axes.set(**ROC_AXES if metric == "auroc" else {"xlabel": "Recall", "ylabel": "Precision", **UNIT})
        legend(axes, entries)


def _label_efficiency(gallery: Gallery, results: Results, scores: Scores, metric: str) -> None:
    caption = "Each score with its 95% interval. The test patients are the same at every fraction."
    shares = 100 * np.array(results.fractions)
    title = f"{heading(metric)} by share of labels"
    with gallery.panel(f"label-efficiency-{slug(metric)}", "Label efficiency", title, caption) as axes:
        entries: list[tuple[Artist, str]] = []
        for i, method in enumerate(results.methods):
            arms = [arm for arm in results.arms if arm.method == method and arm.complete]
            if estimates := [scores[arm][metric] for arm in arms]:
                apart = np.diff(shares).min() * 0.3 * ((i + 0.5) / len(results.methods) - 0.5)
                x, style = [100 * arm.fraction + apart for arm in arms], look(i) | marks(i)
                low, high = [each.ci_low for each in estimates], [each.ci_high for each in estimates]
                axes.vlines(x, low, high, color=style["color"], linewidth=1, alpha=0.6)
                entries.append((axes.plot(x, [each.mean for each in estimates], markersize=4, **style)[0], method))
        if len(shares) <= 6:
            axes.set_xticks(shares, [f"{share:g}" for share in shares])
        axes.set(xlabel="Labelled training patients (%)", ylabel=metric_name(metric))
        legend(axes, entries)


def _confusion(gallery: Gallery, results: Results, arm: Arm) -> None:
    cases, size = results.cases, len(results.cases.classes)
    counts = confusion_matrix(cases.labels, arm.chosen, size)
    shares = counts / np.maximum(counts.sum(1, keepdims=True), 1)
    over = "folds and repeats" if cases.repeats > 1 else "folds"
    caption = f"Held-out predictions summed over {over}, shaded by their share of the true class.{at_fraction(results)}"
    with gallery.panel(arm_name(results, "confusion", arm), "Classes and errors", arm.method, caption) as axes:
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


def _calibration(gallery: Gallery, results: Results) -> None:
    cases, raw = results.cases, results.leading_arms
    subject = "the predicted class" if cases.positive is None else f"“{cases.classes[cases.positive]}”"
    caption = f"Probability of {subject}, in bins of about equal size, over all folds.{at_fraction(results)}"
    decided = [arm.decided for arm in raw if arm.decided]
    for name, title, arms in ("raw", "Raw probabilities", raw), ("calibrated", "After calibration", decided):
        if not arms:
            continue
        with gallery.panel(f"calibration-{name}", calibration.SECTION, title, caption) as axes:
            entries: list[tuple[Artist, str]] = []
            for arm in arms:
                claimed, happened, _ = calibration.reliability(cases, arm)
                i = results.methods.index(arm.method)
                entries.append((axes.plot(claimed, happened, markersize=4, **look(i) | marks(i))[0], arm.method))
            axes.plot([0, 1], [0, 1], **GUIDE)
            axes.set(xlabel="Predicted probability", ylabel="Observed share", **UNIT)
            legend(axes, entries)


def _readers(gallery: Gallery, results: Results, readers: list[Panel], c: int) -> None:
    rows = np.unique(readers[-1].rows)
    cases, arms = results.cases.pooled.take(rows), [arm.take(rows) for arm in results.leading_arms]
    caption = "Each point is one reader. The curves pool the folds, on the cases that at least one reader answered."
    with gallery.panel(_class_name(cases, "readers", c), "Readers", f"ROC: {cases.classes[c]}", caption) as axes:
        entries = [(line, arm.method) for line, arm in _plot_curves(axes, results, cases, arms, "auroc", c)]
        points: dict[str, list[tuple[float, float]]] = {}
        for reader in readers:
            truth, said = reader.cases.labels == c, reader.answers.chosen == c
            if reader.kind == "reader" and 0 < truth.sum() < len(truth):
                points.setdefault(reader.group or "readers", []).append((said[~truth].mean(), said[truth].mean()))
        for i, (group, own) in enumerate(points.items()):
            style = marks(i)
            style.update(color="black", markerfacecolor="white")
            entries.append((axes.plot(*np.transpose(own), linestyle="", **style)[0], group))
        axes.plot([0, 1], [0, 1], **GUIDE)
        axes.set(**ROC_AXES)
        legend(axes, entries)
