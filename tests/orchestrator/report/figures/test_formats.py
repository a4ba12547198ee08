import io

import numpy as np
import pytest
from matplotlib.figure import Figure
from PIL import Image

from orchestrator.report.figures import formats
from orchestrator.report.figures.formats import png, rendered


def test_pillow_reads_the_png_as_it_was_drawn():
    rgba = np.random.default_rng(0).integers(256, size=(7, 5, 4), dtype=np.uint8)
    assert (np.asarray(Image.open(io.BytesIO(png(rgba)))) == rgba[..., :3]).all()


@pytest.mark.parametrize(("scale", "limits"), [("linear", (0.33, 0.97)), ("linear", (9e7, 1e7)), ("log", (1, 900))])
def test_laying_out_once_loses_no_tick_label_or_legend(monkeypatch, scale, limits):
    def drawn():
        axes = Figure(figsize=(2, 1.5), dpi=72).add_axes((0, 0, 1, 1), xscale=scale, xlim=limits)
        axes.set(xlabel="x", ylabel="y")
        axes.legend(axes.plot(limits, [0, 1], "o--"), ["line"], loc="upper left", frameon=False)
        return np.asarray(Image.open(io.BytesIO(rendered(axes)["png"]))).astype(int)

    once = drawn()
    monkeypatch.setattr(formats, "_fix_ticks", lambda axes: None)
    monkeypatch.setattr(formats, "_fix_legend", lambda axes: None)
    afresh = drawn()
    # Labels lie where the SVG's measures put them, which can be a pixel or two from the PNG's own.
    assert once.shape == afresh.shape and (255 - once).sum() == pytest.approx((255 - afresh).sum(), rel=0.003)


def test_a_letter_that_the_usual_font_lacks_is_drawn_in_another(recwarn):
    axes = Figure(figsize=(1, 1), dpi=72).add_axes((0, 0, 1, 1))
    axes.text(0, 0, "\N{MATHEMATICAL BOLD CAPITAL A}")  # in the STIX fonts that come with matplotlib
    assert rendered(axes)["pdf"] and not [each for each in recwarn if "missing" in str(each.message)]
