import numpy as np

from data_prep.audit import neighbours


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def test_the_forest_finds_most_of_what_a_full_comparison_finds_and_nothing_else(monkeypatch):
    monkeypatch.setattr(neighbours, "LEAF", 64)
    random, rows = np.random.default_rng(0), np.arange(2000)
    vectors = unit(np.tile(random.normal(size=(1000, 32)), (2, 1)) + random.normal(0, 0.2, (2000, 32)))
    true = set(map(tuple, np.argwhere(np.triu(vectors @ vectors.T, 1) >= 0.8).tolist()))
    found = set(map(tuple, neighbours.close_pairs(vectors, rows, rows, 0.8).tolist()))
    assert found <= true
    assert len(found) > 0.95 * len(true) > 900


def test_a_patients_own_frames_do_not_crowd_out_a_copy_under_another_patient():
    vectors = unit(np.array([[1, 0], [1, 0.01], [1, 0.3], [1, 0.31]]))
    found = neighbours.close_pairs(vectors, np.arange(4), np.array([0, 0, 1, 1]), 0.8).tolist()
    assert found == [[0, 1], [0, 2], [1, 2], [1, 3], [2, 3]]
