from dataclasses import replace

import pytest

from tests.trainables.tiny_fits import image_fit
from trainables.training import timing
from trainables.training.fit import run_fit
from trainables.training.loop import StageRun


def test_the_estimate_counts_every_step_and_the_weights(monkeypatch):
    """With a clock that ticks once a step."""
    request, pixels = image_fit({"patch_epochs": 30, "epochs": 60, "ensemble": 2}, 24, budget=0.5, keep_model=True)
    ticks, advance = [], StageRun.advance
    monkeypatch.setattr(StageRun, "advance", lambda run: (ticks.append(1), advance(run)))
    monkeypatch.setattr(timing, "_now", lambda: len(ticks))
    _, seconds, _, size = timing.time_fit(request, pixels)
    assert seconds == pytest.approx(2 * (15 * 8 + 30 * 2), rel=0.03)
    assert size == pytest.approx(len(run_fit(replace(request, budget=0.01), pixels).weights), rel=0.02)
