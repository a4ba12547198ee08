import numpy as np

from data_prep.audit import similarity


def test_blocks_find_what_a_full_comparison_finds(monkeypatch):
    monkeypatch.setattr(similarity, "BLOCK", 7)
    signs, groups = np.random.default_rng(0).choice([-1.0, 1.0], (30, 64)), np.arange(30) // 3
    distances = np.where(groups[:, None] == groups, 1, (signs[:, None] != signs).mean(axis=2))
    rows, closest = similarity.closest(signs, signs, groups)
    assert (rows.tolist(), closest.tolist()) == (distances.argmin(axis=1).tolist(), distances.min(axis=1).tolist())
