"""Gathering and caching features, with a played encoder. tests/studies runs a real one on Ray."""

import random
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from orchestrator.search.gathering import BadFeatures, Chunk, uncached_samples
from orchestrator.storage.feature_files import drop_unused
from tests.orchestrator.plans import PIXELS, PROBE, played_features, played_result, probe_schedule

EVERY_ROW = list(range(len(PIXELS)))


def encode_all(schedule, slots=2):
    """The rows that had to be encoded."""
    rows = []
    while isinstance(schedule.peek(), Chunk):
        chunk = schedule.take(slots)
        schedule.features.collect(chunk, played_features(schedule.maker.cohort.pixels, chunk.rows), 0.05)
        rows += chunk.rows
    return rows


def holds_right_features(schedule):
    expected = played_features(schedule.maker.cohort.pixels, EVERY_ROW)
    return all(np.array_equal(np.load(file), expected[name]) for name, file in schedule.peek().request.arrays.items())


@settings(derandomize=True, max_examples=5, deadline=None)
@given(seed=st.integers(0, 999))
def test_each_row_gets_its_own_features_in_whatever_order_chunks_end_or_die(tmp_path_factory, seed):
    pixels, draw, running, done = PIXELS.copy(), random.Random(seed), [], []
    pixels[7] = pixels[3]
    schedule = probe_schedule(tmp_path_factory.mktemp("run"), pixels=pixels)
    while isinstance(schedule.peek(), Chunk) or running:
        while len(running) < 3 and schedule.peek():
            running.append(schedule.take(3))
        chunk = running.pop(draw.randrange(len(running)))
        if draw.random() < 0.3:
            schedule.put_back(chunk)
        else:
            schedule.features.collect(chunk, played_features(pixels, chunk.rows), 0.1)
            done += chunk.rows
    assert sorted(done) == [row for row in EVERY_ROW if row != 7] and holds_right_features(schedule)


def test_methods_with_one_encoder_share_it_and_another_encoder_shares_nothing(tmp_path):
    methods = {"a": PROBE, "b": {**PROBE, "strength": 2.0}, "c": {**PROBE, "size": 48}}
    schedule = probe_schedule(tmp_path, methods=methods)
    schedule.peek()
    assert schedule.features.progress() == ["a: 0 of 24 samples encoded", "c: 0 of 24 samples encoded"]
    assert encode_all(schedule) == 2 * EVERY_ROW
    assert not schedule.features.progress() and not any(method.fits_done for method in schedule.progress())


def test_another_run_encodes_only_samples_that_are_new_or_whose_entry_is_damaged(tmp_path):
    cache, pixels = tmp_path / "cache", PIXELS[::-1].copy()
    encode_all(probe_schedule(tmp_path / "first", cache))
    entries = sorted(cache.rglob("*.npz"))
    assert {entry.stat().st_mode & 0o077 for entry in [*entries, *(tmp_path / "first/features").iterdir()]} == {0}
    entries[0].write_bytes(b"")
    content = bytearray(entries[1].read_bytes())
    content[content.index(b"\n") + 1] ^= 1  # in the first feature
    entries[1].write_bytes(content)
    pixels[5] += 1
    second = probe_schedule(tmp_path / "second", cache, pixels)
    assert uncached_samples(next(iter(second.fits.values())).encoding, second.maker.cohort, cache) == 1
    again = encode_all(second)
    assert 5 in again and len(again) == 3 and holds_right_features(second)


def test_a_run_that_is_stopped_leaves_no_half_features_and_the_next_goes_on(tmp_path):
    stopped = probe_schedule(tmp_path)
    stopped.peek()
    chunk = stopped.take()
    stopped.features.collect(chunk, played_features(PIXELS, chunk.rows), 1.0)
    assert stopped.seconds_left() == pytest.approx(22 * 0.5)
    stopped.features.abandon()
    assert not list((tmp_path / "features").iterdir())
    assert encode_all(probe_schedule(tmp_path)) == EVERY_ROW[2:]


def test_two_runs_can_fill_one_cache_at_once(tmp_path):
    schedules = [probe_schedule(tmp_path / name, tmp_path / "cache") for name in "ab"]
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(encode_all, schedules))
    assert all(map(holds_right_features, schedules)) and len(list(tmp_path.glob("cache/features/*/*"))) == 24


def test_a_moved_folder_needs_no_cache_and_a_changed_number_in_it_is_noticed(tmp_path):
    encode_all(probe_schedule(tmp_path / "run", tmp_path / "cache"))
    shutil.rmtree(tmp_path / "cache")
    moved = shutil.move(tmp_path / "run", tmp_path / "moved")
    schedule = probe_schedule(moved, tmp_path / "cache")
    assert not encode_all(schedule) and not (tmp_path / "cache").exists()
    np.load(schedule.peek().request.arrays["features"], mmap_mode="r+")[3, 0] += 1
    schedule = probe_schedule(moved)
    assert encode_all(schedule) == EVERY_ROW and holds_right_features(schedule)


def test_finished_fits_replay_without_features_and_only_unused_features_are_dropped(tmp_path):
    encode_all(schedule := probe_schedule(tmp_path))
    while schedule.peek():
        schedule.store.keep((fit := schedule.take()).key, played_result(schedule, fit), 0.01)
        schedule.collect(fit)
    (tmp_path / "features/mine.npy").touch()
    drop_unused(tmp_path, fit.request.arrays.values())
    assert len(list((tmp_path / "features").iterdir())) == 5
    drop_unused(tmp_path, [])
    replayed = probe_schedule(tmp_path)
    assert replayed.complete and replayed.peek() is None
    assert [file.name for file in (tmp_path / "features").iterdir()] == ["mine.npy"]


def test_damaged_pixels_never_put_their_features_in_the_cache(tmp_path):
    schedule = probe_schedule(tmp_path / "first", tmp_path / "cache")
    np.save(schedule.maker.cohort.pixels_file, PIXELS[::-1])
    with pytest.raises(BadFeatures, match=r"pixels\.npy is damaged"):
        encode_all(schedule)
    schedule.features.abandon()
    second = probe_schedule(tmp_path / "second", tmp_path / "cache")
    assert encode_all(second) == EVERY_ROW and holds_right_features(second)


def test_features_of_unequal_length_are_refused(tmp_path):
    schedule = probe_schedule(tmp_path)
    with pytest.raises(BadFeatures, match="more features or places than others"):
        for length in (3, 4):
            schedule.peek()
            chunk = schedule.take()
            schedule.features.collect(chunk, {"features": np.zeros((len(chunk.rows), length), np.float32)}, 1.0)
