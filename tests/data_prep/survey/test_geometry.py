import math

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from data_prep.survey.geometry import field_holding, fitted, usual_spacing


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.floats(2, 2000), min_size=3, max_size=3), st.lists(st.floats(0.05, 10), min_size=3, max_size=3))
def test_a_sample_holds_its_field_within_the_budget_and_is_no_finer_than_the_scans(field, own):
    size, spacing = fitted(np.array(field), np.array(own), 64**3, 4, 8)
    assert math.prod(size) <= 64**3 and not any(length % 4 for length in size)
    assert (np.multiply(size, spacing) >= 0.999 * np.array(field)).all()
    assert (np.array(spacing) >= 0.95 * np.array(own)).all()


def test_thick_slices_take_their_finer_scans_spacing_and_are_coarsened_last():
    spacing = usual_spacing(np.array([[0.5, 0.5, 4]] * 3 + [[0.5, 0.5, 6]] * 7))
    assert spacing.tolist() == [0.5, 0.5, 4]
    size, coarser = fitted(np.array([128, 128, 80]), spacing, 64**3, 4, 8)
    assert (size[2], coarser[2]) == (20, 4) and 1 < coarser[0] < 1.3


def test_one_outsized_scan_does_not_set_the_field():
    assert field_holding(np.array([[40.0, 30]] * 30 + [[50, 30], [400, 33]])).tolist() == [50, 33]
