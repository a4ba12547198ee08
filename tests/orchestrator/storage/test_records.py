import os

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from orchestrator.storage.records import DamagedRecord, FitStore, read_record
from trainables.contract.request import FitResult

PROBABILITIES = np.float32([[0.25, 0.75]] * 20)


@settings(derandomize=True, max_examples=100, deadline=None)
@given(at=st.floats(0, 1, exclude_max=True), bit=st.integers(0, 7), cut=st.booleans())
def test_a_damaged_record_is_never_read_as_other_numbers(tmp_path_factory, at, bit, cut):
    folder = tmp_path_factory.mktemp("run")
    FitStore(folder).keep("key", FitResult(PROBABILITIES, []), 2.0)
    content = bytearray((folder / "fits/key.npz").read_bytes())
    content[int(at * len(content))] ^= 1 << bit
    (folder / "fits/key.npz").write_bytes(content[: int(at * len(content))] if cut else content)
    try:
        record = FitStore(folder).record("key")
    except DamagedRecord:
        assert FitStore(folder).record("key") is None
    else:
        assert np.array_equal(record.probabilities, PROBABILITIES) and record.seconds == 2


def test_a_reader_gets_every_array_and_removes_nothing(tmp_path):
    embeddings = np.float16(np.arange(60).reshape(20, 3))
    FitStore(tmp_path).keep("key", FitResult(PROBABILITIES, [], b"weights", embeddings), 2.0)
    record = read_record(tmp_path, "key")
    assert np.array_equal(record.embeddings, embeddings) and record.gradcam is None
    (tmp_path / "fits/key.npz").write_bytes(b"spoilt")
    with pytest.raises(DamagedRecord):
        read_record(tmp_path, "key")
    assert {file.name for file in (tmp_path / "fits").iterdir()} == {"key.npz", "key.safetensors"}


def test_weights_that_have_changed_are_refused(tmp_path):
    store = FitStore(tmp_path)
    store.keep("key", FitResult(PROBABILITIES, [], b"weights"), 2.0)
    assert store.weights("key") == b"weights"
    (tmp_path / "fits/key.safetensors").write_bytes(b"Weights")
    with pytest.raises(DamagedRecord, match=r"key\.safetensors is damaged"):
        store.weights("key")


def test_snapshots_are_bounded_oldest_first(tmp_path, monkeypatch):
    monkeypatch.setattr("orchestrator.storage.records.SNAPSHOT_BYTES", 25)
    store = FitStore(tmp_path)
    names = [letter * 40 for letter in "abc"]
    for age, name in enumerate(names):
        store.save(name, b"0123456789")
        os.utime(tmp_path / "snapshots" / name, (age, age))
    store.trim_snapshots()
    assert [store.load(name) for name in names] == [None, b"0123456789", b"0123456789"]
