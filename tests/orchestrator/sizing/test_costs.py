import pytest

from orchestrator.search.folds import plan_folds
from orchestrator.search.halving import plan_searches
from orchestrator.sizing import costs
from orchestrator.sizing.costs import START_AND_REPORT_SECONDS, Cost, cost_of, wall_seconds
from orchestrator.sizing.paces import EncoderPace, LinearPace, NetworkPace
from tests.orchestrator.plans import samples_of, study_of

SAMPLES = samples_of(100, most=1)


def cost(pace, method, uncached=0, repeats=1, **folds):
    study = study_of(methods={"m": method}, folds=folds)
    return cost_of(plan_searches(study, plan_folds(SAMPLES, study)), repeats, pace, lambda _: uncached)


@pytest.mark.parametrize(
    ("folds", "fits", "inner_rows", "refitted_rows"),
    [
        ({}, 15, 10 * 60, 0),
        ({"refit": True}, 15, 10 * 60, 5 * 80),
        ({"refit": False, "inner": 4}, 25, 20 * 60, 0),
        ({"split": "7:1:2"}, 2, 70, 80),
    ],
)
def test_only_a_refit_trains_beyond_the_inner_fits(folds, fits, inner_rows, refitted_rows):
    found = cost(NetworkPace(0, 1000, 0, 0, 0), {"recipe": "contrastive"}, repeats=3, **folds)
    assert found.fits == 3 * fits
    assert found.training_seconds == pytest.approx(3000 * (costs.WATCHING * inner_rows + refitted_rows), rel=0.005)


def test_features_are_paid_for_once_and_not_at_all_from_the_cache():
    pace = LinearPace(0.01, [EncoderPace({}, 2, 0.5, 8, 32)], 0)
    method = {"recipe": "probe", "strength": {"choice": [0.1, 1]}}
    warm, cold, repeated = cost(pace, method), cost(pace, method, 100), cost(pace, method, 100, repeats=4)
    assert warm.fits == 2 * 10 + 5
    assert cold.divisible_seconds - warm.divisible_seconds == pytest.approx(52)
    assert repeated.divisible_seconds == pytest.approx(52 + 4 * warm.divisible_seconds)


@pytest.mark.parametrize(("slots", "rounds"), [(1, 10), (2, 5), (4, 3), (8, 2), (64, 1)])
def test_ten_long_fits_take_whole_rounds(monkeypatch, slots, rounds):
    monkeypatch.setattr(costs.psutil, "cpu_count", lambda logical: 64)
    network = Cost(10, 0, training_seconds=600, chain_seconds=60, long_fits=10, long_fit_seconds=60)
    features = Cost(1, 0, divisible_seconds=128)
    expected = START_AND_REPORT_SECONDS + 60 * rounds + 128 / slots
    assert wall_seconds([(network, slots), (features, slots)]) == pytest.approx(expected)


def test_work_is_shared_out_by_each_methods_slots_but_not_below_its_chain(monkeypatch):
    monkeypatch.setattr(costs.psutil, "cpu_count", lambda logical: 80)
    one, other = Cost(1, 0, training_seconds=800), Cost(1, 0, training_seconds=100, chain_seconds=70)
    assert wall_seconds([(one, 8), (other, 2)]) == 150 + START_AND_REPORT_SECONDS
    assert wall_seconds([(one, 80), (other, 20)]) == 70 + START_AND_REPORT_SECONDS


def test_a_cores_second_thread_is_not_another_core(monkeypatch):
    monkeypatch.setattr(costs.psutil, "cpu_count", lambda logical: 4)
    four, eight = (wall_seconds([(Cost(1, 0, divisible_seconds=1000), slots)]) for slots in (4, 8))
    assert 0.7 * four < eight < four
