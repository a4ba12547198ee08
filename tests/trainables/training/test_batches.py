import math

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tests.trainables.tiny_fits import quick
from trainables.training import batches


@quick
@given(st.integers(2, 300), st.integers(2, 400))
def test_an_epoch_holds_each_sample_once_and_no_batch_of_one(samples, size):
    epoch = batches.shuffled(samples, size, np.random.default_rng(0))
    assert sorted(np.concatenate(epoch)) == list(range(samples))
    assert all(2 <= len(batch) <= max(size, 3) for batch in epoch)
    assert len(epoch) <= math.ceil(samples / size)


@quick
@given(st.lists(st.integers(1, 30), min_size=2, max_size=4), st.integers(4, 200))
def test_balanced_batches_hold_classes_equally_and_can_draw_every_sample(counts, size):
    labels, rng = np.repeat(np.arange(len(counts)), counts), np.random.default_rng(0)
    drawn = [batch for _ in range(60) for batch in batches.balanced(labels, size, rng)]
    assert set(np.concatenate(drawn)) == set(range(len(labels)))
    for batch in drawn[:10]:
        (share,) = set(np.bincount(labels[batch]))
        assert share >= 2
        assert len(set(batch)) == sum(min(count, share) for count in counts)


@quick
@given(st.lists(st.booleans(), max_size=200), st.integers(2, 300))
def test_a_label_fraction_keeps_the_batches_of_all_labels_and_repeats_no_sample_in_one(others, size):
    labelled = np.array([True, True, *others])
    whole = batches.shuffled(len(labelled), size, np.random.default_rng(0))
    part = batches.with_stand_ins(labelled, size, np.random.default_rng(0))
    for full, positions in zip(whole, part, strict=True):
        drawn = np.flatnonzero(labelled)[positions]
        assert len(set(drawn)) == len(drawn) == min(len(full), labelled.sum())
        assert set(full[labelled[full]]) <= set(drawn)
        if len(drawn) == len(full):
            assert (drawn == full)[labelled[full]].all()
