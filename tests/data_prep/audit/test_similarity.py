import numpy as np

from data_prep.audit import similarity


def test_blocks_find_what_a_full_comparison_finds(monkeypatch):
    monkeypatch.setattr(similarity, "BLOCK", 7)
    signs, others = np.random.default_rng(0).choice([-1.0, 1.0], (2, 30, 64))
    distances = (signs[:, None] != others).mean(axis=2)
    assert similarity.least_difference(signs, others).tolist() == distances.min(axis=1).tolist()
