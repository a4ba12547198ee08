import itertools

import numpy as np
import pandas as pd
import pytest

from orchestrator.evaluation.curves.training import diagnose

FLAT, FALLING = [0.69] * 4, [0.6, 0.4, 0.2, 0.1]


def verdict(scores, held_out_losses, losses, seed=0, noise=0.01, outer_folds=5):
    """Most of the noise belongs to the scored patients, and so recurs in every outer fold."""
    rng, rows = np.random.default_rng(seed), []
    of_patients = rng.normal(0, noise, (outer_folds, 2, 4))
    for outer, inner in itertools.permutations(range(outer_folds), 2):
        noisy = np.array([scores, held_out_losses]) + of_patients[inner] + rng.normal(0, noise / 2, (2, 4))
        rows += [(0, outer, inner, *point) for point in zip((5, 10, 15, 20), losses, *noisy, strict=True)]
    inner = pd.DataFrame(rows, columns=["repeat", "outer", "inner", "epoch", "loss", "score", "held_out_loss"])
    curves = inner.drop_duplicates(["outer", "epoch"]).assign(stage="train")
    return diagnose(inner, curves, np.array([0.5, 0.5]), shared=True).verdict


@pytest.mark.parametrize(
    ("expected", "scores", "held_out_losses", "losses"),
    [
        ("still improving", [0.6, 0.7, 0.75, 0.8], [0.65, 0.6, 0.55, 0.5], FALLING),
        ("overfitted", [0.8, 0.85, 0.8, 0.78], [0.5, 0.5, 0.8, 1.1], FALLING),
        ("overconfident", [0.85] * 4, [0.5, 0.5, 0.8, 1.1], FALLING),
        ("underfitted", [0.52] * 4, FLAT, FLAT),
        ("no clear trend", [0.85] * 4, [0.45] * 4, FALLING),
        ("no clear trend", [0.85] * 4, [0.45] * 4, [3.0] * 4),  # a contrastive term hardly falls
    ],
)
def test_each_verdict(expected, scores, held_out_losses, losses):
    assert verdict(scores, held_out_losses, losses) == expected


def test_noise_seldom_gives_a_verdict():
    found = [verdict([0.8] * 4, [0.45] * 4, FALLING, seed, noise=0.05) for seed in range(60)]
    assert found.count("no clear trend") >= 53
