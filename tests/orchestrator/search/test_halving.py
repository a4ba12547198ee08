"""The search against played fits, whose scores are best at a learning rate of 1e-3."""

import math
import os
import random
from collections import Counter

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from orchestrator.search.candidates import Space
from orchestrator.search.fits import FitMaker
from orchestrator.search.folds import plan_folds
from orchestrator.search.results import result_tables
from orchestrator.storage.records import DamagedRecord, FitStore
from tests.orchestrator.plans import SAMPLES, cohort_of, played_result, schedule_of, study_of
from trainables.contract.request import FitResult


def play(folder, order=0, diverges=lambda request: False, **sections):
    schedule, generator, running, played = schedule_of(folder, **sections), random.Random(order), [], []
    while not schedule.over:
        while len(running) <= order and schedule.peek():
            running.append(schedule.take())
        fit = running.pop(generator.randrange(len(running)))
        result = None if diverges(fit.request) else played_result(schedule, fit)
        FitStore(folder).keep(fit.key, result, 1.0)
        assert schedule.collect(fit)
        played.append(fit)
    return schedule, played


def test_shared_folds_halve_the_inner_fits(tmp_path):
    methods = {"m": {"recipe": "contrastive", "lr": {"choice": [1e-5, 1e-4, 1e-3]}}}
    for inner, fits in (("shared", 10), (5, 25)):
        sections = {"methods": methods, "search": {"halving": False}, "folds": {"inner": inner}}
        schedule, played = play(tmp_path / str(inner), **sections)
        assert Counter(fit.request.keep_model for fit in played) == {False: 3 * fits, True: 5}
        assert {search.winner.settings["lr"] for search in schedule.searches} == {1e-3}


def test_halving_promotes_the_best_third_and_no_finishing_order_matters(tmp_path):
    schedule, played = play(tmp_path / "in order")
    assert len({fit.key for fit in played}) == len(played)
    tables = result_tables(schedule.maker.cohort, schedule, 1)
    for _, rows in tables["search"].groupby("outer"):
        first, second, last = (rung for _, rung in rows.groupby("budget"))
        assert [(rung["budget"].iloc[0], len(rung)) for rung in (first, second, last)] == [
            (1 / 9, 16),
            (1 / 3, 6),
            (1, 2),
        ]
        assert Counter(first["source"]) == {"shared": 12, "tpe": 4}
        assert first.set_index("candidate")["score"][second["candidate"]].min() == first["score"].nlargest(6).min()
        assert rows[rows["chosen"]]["score"].tolist() == [last["score"].max()]
    assert all(3e-4 < search.winner.settings["lr"] < 3e-3 for search in schedule.searches)

    for again in (play(tmp_path / "shuffled", order=7)[0], schedule_of(tmp_path / "in order")):
        assert again.complete
        for name in ("predictions", "inner_predictions", "search"):
            assert result_tables(again.maker.cohort, again, 1)[name].equals(tables[name])


def test_a_candidate_that_diverges_in_one_fold_or_late_loses(tmp_path):
    def diverges(request):
        return 2e-4 < request.settings["lr"] < 5e-3 and request.budget == 1 and request.held_out[-1][0] == last_fold

    last_fold = schedule_of(tmp_path).searches[4].plan.refit.held_out["4"][0]
    schedule, _ = play(tmp_path, diverges=diverges, search={"candidates": 9})
    assert schedule.complete
    for search in schedule.searches:
        assert any(math.isnan(one.scores.get(1.0, 0)) for one in search.candidates)
        assert not 2e-4 < search.winner.settings["lr"] < 5e-3


def test_a_key_follows_all_that_decides_a_fit_and_no_held_out_label():
    split = plan_folds(SAMPLES, study_of())[0].outer_split(0, 1.0)
    trained, held_out = split.train[0], split.held_out["0"][0]

    def fit(label=None, pixels=None, lesion=None, lr=1e-3, budget=1.0, precision="float32", seed=0):
        cohort = cohort_of(SAMPLES.copy())
        if label is not None:
            cohort.samples.loc[label, "label"] = "b" if cohort.samples["label"][label] == "a" else "a"
        if pixels is not None:
            cohort.pixel_hashes[pixels] = "edited"
        if lesion is not None:
            cohort.lesions[lesion] = [[1, 1, 2, 2]]
        return FitMaker(study_of(seed=seed), cohort, precision).fit("m", {"lr": lr}, budget, 1.0, split, keep=True)

    changes = [{"label": trained}, {"pixels": trained}, {"lesion": trained}, {"pixels": held_out}, {"lr": 1e-2}]
    changes += [{"budget": 0.5}, {"precision": "bfloat16"}]
    assert len({fit(**change).key for change in [{}, *changes, {"seed": 1}]}) == len(changes) + 2
    assert {fit(**change).request.seed for change in changes} == {fit().request.seed} != {fit(seed=1).request.seed}
    assert fit(label=held_out).key == fit(lesion=held_out).key == fit().key
    assert fit(lesion=held_out).request.lesions == [[]] * len(split.train)


@settings(derandomize=True, max_examples=25, deadline=None)
@given(count=st.integers(4, 40), seed=st.integers(0, 1000))
def test_shared_candidates_fill_every_range(count, seed):
    ranges = {"lr": {"log": [1e-5, 1e-1]}, "batch_size": {"choice": [16, 32, 64]}, "width": {"int": [1, 200]}}
    shared, adaptive = Space(ranges).design(count, seed)
    assert (len(shared), adaptive) == (math.ceil(count * 0.75), count // 4)
    assert sorted(int((math.log10(one["lr"]) + 5) / 4 * len(shared)) for one in shared) == list(range(len(shared)))
    assert np.ptp([sum(one["batch_size"] == size for one in shared) for size in (16, 32, 64)]) <= 1
    assert all(type(one["width"]) is int and 1 <= one["width"] <= 200 for one in shared)


@settings(derandomize=True, max_examples=150, deadline=None)
@given(at=st.floats(0, 1, exclude_max=True), bit=st.integers(0, 7), cut=st.booleans())
def test_a_damaged_record_is_never_read_as_other_numbers(tmp_path_factory, at, bit, cut):
    folder, probabilities = tmp_path_factory.mktemp("run"), np.float32([[0.25, 0.75]] * 20)
    FitStore(folder).keep("key", FitResult(probabilities, []), 2.0)
    content = bytearray((folder / "fits/key.npz").read_bytes())
    content[int(at * len(content))] ^= 1 << bit
    (folder / "fits/key.npz").write_bytes(content[: int(at * len(content))] if cut else content)
    try:
        record = FitStore(folder).record("key")
    except DamagedRecord:
        assert FitStore(folder).record("key") is None
    else:
        assert np.array_equal(record.probabilities, probabilities) and record.seconds == 2


def test_snapshots_are_bounded_oldest_first(tmp_path, monkeypatch):
    monkeypatch.setattr("orchestrator.storage.records.SNAPSHOT_BYTES", 25)
    store = FitStore(tmp_path)
    for age, name in enumerate("abc"):
        store.save(name, b"0123456789")
        os.utime(tmp_path / "snapshots" / name, (age, age))
    store.trim_snapshots()
    assert [store.load(name) for name in "abc"] == [None, b"0123456789", b"0123456789"]
