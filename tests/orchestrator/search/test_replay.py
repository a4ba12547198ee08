"""The search against the recorded learning curves, as `benchmarks.replay` runs it."""

import numpy as np
import pytest

from benchmarks.replay_curves import Curves, nestfold


@pytest.mark.parametrize("name", ["vessels", "nodules"])
def test_it_picks_nearly_as_well_as_training_everything_for_under_two_fifths_of_the_cost(name):
    curves = Curves.read(name)
    screened, in_full = nestfold(curves, 18), nestfold(curves, 18, halving=False)
    assert in_full.cost == 9 * 10 * 18 and screened.cost < 0.4 * in_full.cost

    def tested(picks):
        return np.mean([curves.tested(18)[curves.candidates.index(pick), outer] for outer, pick in enumerate(picks)])

    assert tested(screened.picks) > max(tested(in_full.picks) - 0.015, curves.tested(18).mean())
