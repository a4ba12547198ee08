"""What all figures share: one small panel, readable on a phone, and as wide as a journal's column."""

import re
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib.style
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from orchestrator.evaluation.cases import Arm, Results
from orchestrator.report.content import Picture, Section
from orchestrator.report.figures.formats import rendered
from orchestrator.report.wording import printable

# Okabe and Ito's colour-blind safe palette. Dashes and markers repeat the distinction for print.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
DASHES = ("-", "--", "-.", ":")
MARKERS = "os^Dv<>PXh"
GUIDE: dict[str, Any] = {"color": "#aaaaaa", "linewidth": 0.8, "zorder": 0}
STYLE = {
    "font.size": 8.5,
    "text.hinting": "none",
    "text.parse_math": False,  # a `$` in a user's name is a dollar sign
    "svg.fonttype": "none",
    "svg.hashsalt": "nestfold",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 9,
    "axes.titleweight": "bold",
    "axes.titley": 1.02,  # a fixed place spares a search for one
    "axes.formatter.useoffset": False,
    "legend.frameon": False,
    "legend.fontsize": 8,
}
UNIT = {"xlim": (-0.02, 1.02), "ylim": (-0.02, 1.02)}
MOST_CLASSES_DRAWN = 12


def wrapped(text: str, width: int, lines: int = 3) -> str:
    """A user's text at a length that a figure can hold. Its end is kept, as that is where similar names differ."""
    text, room = " ".join(printable(text).split()), width * lines * 3 // 4
    return textwrap.fill(text if len(text) <= room else f"{text[: room // 2]}…{text[-room // 2 :]}", width)


def slug(text: str) -> str:
    return re.sub("[^a-z0-9]+", "-", text.lower())[:30].strip("-")


def arm_name(results: Results, kind: str, arm: Arm) -> str:
    """A figure's file name. The number keeps apart methods whose names differ only in what a file name cannot hold."""
    return f"{kind}-{results.methods.index(arm.method) + 1}-{slug(arm.method)}".rstrip("-")


def line_style(number: int) -> dict[str, Any]:
    return {"color": COLOURS[number % len(COLOURS)], "linestyle": DASHES[number % len(DASHES)], "linewidth": 1.6}


def marker_style(number: int) -> dict[str, Any]:
    return {"color": COLOURS[number % len(COLOURS)], "marker": MARKERS[number % len(MARKERS)]}


def legend(axes: Axes, entries: Sequence[tuple[Artist, str]]) -> None:
    """Below the panel, where it hides no data however long it is."""
    # Matplotlib drops a label that starts with an underscore.
    labels = [re.sub("^_", " _", wrapped(text, 42)) for _, text in entries]
    handles = [handle for handle, _ in entries]
    below = 0.19 + 0.05 * max((tick.get_text().count("\n") for tick in axes.get_xticklabels()), default=0)
    axes.legend(handles, labels, loc="upper left", bbox_to_anchor=(-0.12, -below), borderaxespad=0, handlelength=2.4)


class Gallery:
    """Collects a report's figures."""

    def __init__(self, unfinished: bool) -> None:
        self.pictures: list[Picture] = []
        self._prefix = "UNFINISHED RUN\n" if unfinished else ""

    @contextmanager
    def panel(self, name: str, section: Section, title: str, caption: str) -> Iterator[Axes]:
        with matplotlib.style.context(["default", STYLE]), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")  # no installed font has it
            figure = Figure(figsize=(2.8, 2.5), dpi=72)
            axes = figure.add_axes((0, 0, 1, 1))
            axes.locator_params(nbins=6, steps=[1, 2, 5, 10])
            yield axes
            axes.set_title(self._prefix + wrapped(title, 36))
            files = rendered(axes)
        self.pictures.append(Picture(name, section, caption, title, files))
