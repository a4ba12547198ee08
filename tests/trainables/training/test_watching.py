from dataclasses import replace

import numpy as np
import pytest

from tests.trainables.tiny_fits import assert_identical, image_fit, volume_fit
from tests.trainables.training.test_snapshots import Killed, Store
from trainables.contract.trace import Trace
from trainables.training import watching
from trainables.training.fit import PreparedFit, run_fit
from trainables.training.loop import StageRun

WATCHED = {"watched": "rows", "trace_name": "trace"}


@pytest.fixture
def every_epoch(monkeypatch):
    monkeypatch.setattr(watching, "COST_SHARE", 100)


def assert_same_trace(one, other):
    assert_identical(one, other)
    for name, array in vars(one.trace).items():
        np.testing.assert_array_equal(array, getattr(other.trace, name))


@pytest.mark.parametrize(
    ("request_and_pixels", "epochs"),
    [(volume_fit({"augment": True}), [1, 2]), (image_fit({"finetune": "all"}), [2, 3])],
    ids=["one stage", "two stages"],
)
def test_watching_changes_no_trained_bit(every_epoch, request_and_pixels, epochs):
    request, pixels = request_and_pixels
    watched = run_fit(replace(request, keep_model=True, **WATCHED), pixels)
    assert_identical(watched, run_fit(replace(request, keep_model=True), pixels))
    assert watched.trace.epochs.tolist() == epochs
    np.testing.assert_allclose(np.exp(watched.trace.logits[-1]), watched.probabilities, atol=1e-6)


def test_points_are_those_of_a_shorter_fit_and_survive_promotion_and_a_kill(every_epoch, monkeypatch):
    request, pixels = volume_fit({"epochs": 3}, **WATCHED)
    expected, store = run_fit(request, pixels), Store()
    short = run_fit(replace(request, budget=1 / 3), pixels, store)
    midway = np.exp(expected.trace.logits[0])
    np.testing.assert_allclose(midway / midway.sum(axis=1, keepdims=True), short.probabilities, atol=1e-5)
    assert_same_trace(run_fit(request, pixels, store), expected)

    other_rows = replace(request, watched="others", held_out=request.held_out[:1])
    np.testing.assert_array_equal(run_fit(other_rows, pixels, store).trace.logits, expected.trace.logits[:, :4])

    monkeypatch.setattr(watching, "NOTE_SECONDS", 0)
    store = Store(dies_at_save=6)
    with pytest.raises(Killed):
        run_fit(request, pixels, store, snapshot_seconds=0)
    so_far = Trace.from_bytes(store["trace"])
    assert so_far.losses.tolist() == expected.trace.losses[:2].tolist()
    np.testing.assert_array_equal(so_far.logits, expected.trace.logits[:2])
    assert_same_trace(run_fit(request, pixels, store), expected)


@pytest.mark.parametrize(("epochs", "expected"), [(3, []), (6, [3]), (25, [8, 17]), (1000, list(range(50, 1000, 50)))])
def test_the_points_keep_to_their_share_of_the_work(epochs, expected):
    request, pixels = volume_fit({"epochs": epochs}, count=400, held_out=160, budget=0.1, **WATCHED)
    fit = PreparedFit.prepare(request, pixels)
    run = StageRun(fit.build(0), fit.stages[0], fit.data, request, 0)
    assert sorted(watching.Watcher(request, pixels, None)._epochs_watched(run)) == expected
    assert len(expected) * (160 + 60) <= (0.04 if len(expected) > 1 else 0.07) * 2.5 * 240 * epochs
