"""A figure as SVG, PDF and PNG. It is laid out once, as layout and compression are most of a report's time."""

import io
import struct
import zlib
from functools import cache
from typing import Any, cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure
from matplotlib.font_manager import findfont, fontManager, get_font
from matplotlib.lines import Line2D
from matplotlib.text import Text
from matplotlib.transforms import Bbox, Transform

DPI = 300


def rendered(axes: Axes) -> dict[str, bytes]:
    """The figure of these axes, by file ending. It has 72 dots an inch, as SVG has."""
    figure = cast(Figure, axes.figure)
    FigureCanvasSVG(figure)
    _lend_fonts(figure)
    # Measuring here saves the trial drawing that bbox_inches="tight" would make.
    tight = figure.get_tightbbox().padded(0.08)
    _fix_ticks(axes)
    size = np.ceil(tight.size * 12) / 12  # whole pixels
    axes.set_position(Bbox((axes.bbox.get_points() / figure.dpi - tight.p0) / size))
    figure.set_size_inches(*size + 1e-9)

    def saved(form: str, dpi: int = 72, **options: Any) -> bytes:
        figure.savefig(file := io.BytesIO(), format=form, dpi=dpi, **options)
        return file.getvalue()

    svg = saved("svg", metadata={"Date": None, "Creator": None})
    _fix_legend(axes)
    width, height = (size * DPI).round().astype(int)
    return {
        "svg": svg,
        "pdf": saved("pdf", metadata={"CreationDate": None, "Creator": None}),
        "png": png(np.frombuffer(saved("raw", DPI), np.uint8).reshape(height, width, 4)),
    }


def png(rgba: np.ndarray) -> bytes:
    """Opaque, at `DPI`. Pillow tries five filters on each row, which takes three times as long and saves nothing."""

    def chunk(kind: bytes, content: bytes) -> bytes:
        return struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content))

    height, width, _ = rgba.shape
    rows, per_metre = np.zeros((height, 1 + 3 * width), np.uint8), round(DPI / 0.0254)
    for channel in range(3):
        rows[:, 1 + channel :: 3] = rgba[..., channel]
    head = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0))
    scale = chunk(b"pHYs", struct.pack(">IIB", per_metre, per_metre, 1))
    return b"\x89PNG\r\n\x1a\n" + head + scale + chunk(b"IDAT", zlib.compress(rows.data, 1)) + chunk(b"IEND", b"")


def _fix_ticks(axes: Axes) -> None:
    """Draw the ticks and labels where they now lie: an axis would work them out afresh for each format."""
    for axis in axes.xaxis, axes.yaxis:
        texts, (low, high) = [axis.label, axis.offsetText], sorted(axis.get_view_interval())
        for text in texts:  # an axis places them in pixels, whose size differs between the formats
            place = (text.get_transform() - axes.transAxes).transform(text.get_position())
            text.set(position=place, transform=axes.transAxes)
        slack, ticks = 1e-9 * (high - low), [*axis.get_major_ticks(), *axis.get_minor_ticks()]
        shown = [tick for tick in ticks if low - slack <= tick.get_loc() <= high + slack]
        for part in [*texts, *(part for tick in shown for part in (tick.tick1line, tick.label1))]:
            axes.figure.add_artist(part)
        axis.set_visible(False)


def _fix_legend(axes: Axes) -> None:
    """The same for a legend, whose parts find their places when it is first drawn."""
    if (legend := axes.get_legend()) and all(isinstance(handle, Line2D) for handle in legend.legend_handles):
        for part in legend.findobj(lambda part: isinstance(part, Line2D | Text)):
            part.set_transform(cast(Transform, (part.get_transform() - axes.transAxes).frozen()) + axes.transAxes)
            axes.figure.add_artist(part)
        legend.set_visible(False)


def _lend_fonts(figure: Figure) -> None:
    """A PNG or PDF cannot leave letters that matplotlib's font lacks, such as Korean ones, to the viewer's fonts."""
    for text in figure.findobj(Text):
        if families := {_family_with(letter) for letter in text.get_text() if not letter.isascii()} - {""}:
            text.set_fontfamily([*text.get_fontfamily(), *sorted(families)])


@cache
def _family_with(letter: str) -> str:
    """An installed one; nothing if the usual font has the letter, or none does."""
    if get_font(findfont("DejaVu Sans")).get_char_index(ord(letter)):
        return ""
    fonts = sorted((font.name, font.fname) for font in fontManager.ttflist if not font.name.startswith("Last Resort"))
    return next((name for name, file in fonts if get_font(file).get_char_index(ord(letter))), "")
