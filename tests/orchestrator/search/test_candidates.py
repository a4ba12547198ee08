import math

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import qmc

from orchestrator.search.candidates import shared_candidates
from orchestrator.study.ranges import Range

RANGES = {
    "lr": Range("log", (1e-5, 1e-1)),
    "batch_size": Range("choice", (16, 32, 64)),
    "width": Range("int", (1, 200)),
}


@settings(derandomize=True, max_examples=6, deadline=None)
@given(count=st.integers(4, 24), seed=st.integers(0, 1000))
def test_shared_candidates_fill_every_range(count, seed):
    shared, adaptive = shared_candidates(RANGES, count, seed)
    assert (len(shared), adaptive) == (math.ceil(count * 0.75), count // 4)
    assert sorted(int((math.log10(one["lr"]) + 5) / 4 * len(shared)) for one in shared) == list(range(len(shared)))
    assert np.ptp([sum(one["batch_size"] == size for one in shared) for size in (16, 32, 64)]) <= 1
    assert all(type(one["width"]) is int and 1 <= one["width"] <= 200 for one in shared)


def test_they_follow_the_seed_and_cover_a_square_better_than_a_plain_hypercube():
    square = dict.fromkeys("xy", Range("uniform", (0.0, 1.0)))
    first, again, other = (shared_candidates(square, 16, seed)[0] for seed in (0, 0, 1))
    assert first == again != other
    plain = [qmc.discrepancy(qmc.LatinHypercube(2, scramble=False, rng=seed).random(12)) for seed in range(50)]
    assert qmc.discrepancy([[one["x"], one["y"]] for one in first]) < np.quantile(plain, 0.1)


def test_a_small_grid_is_tried_whole_and_one_candidate_is_the_centre():
    assert shared_candidates({"depth": Range("int", (2, 4))}, 3, 0) == ([{"depth": 2}, {"depth": 3}, {"depth": 4}], 0)
    assert shared_candidates(RANGES, 1, 0) == ([{"lr": 1e-3, "batch_size": 32, "width": 101}], 0)
