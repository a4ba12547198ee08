import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from orchestrator.sizing.budget import climb, minutes_for, with_step
from orchestrator.sizing.ladders import LADDERS, Step, ladder_for
from orchestrator.study.first_methods import Design
from orchestrator.study.reading import build_study
from trainables.recipes.finetune_settings import OWN_MODEL

LEAST = Design({}, frozen={"pass": 10}, network={"epochs": 2})
LADDER = [
    Step("4", network={"epochs": 4}),
    Step("larger", frozen={"pass": 200}),
    Step("8", network={"epochs": 8}),
    Step("30", network={"epochs": 30}),
    Step("search", network={"lr": "a range"}, candidates=3),
    Step("repeats", repeats=2),
]


def seconds_of(design):
    return 20 + design.frozen["pass"] + 10 * design.network["epochs"] * (design.candidates or 1) * design.repeats


@settings(derandomize=True)
@given(st.floats(0.1, 60))
def test_the_time_is_kept_a_search_waits_for_training_and_the_promised_minutes_suffice(minutes):
    climbed = climb(LEAST, LADDER, seconds_of, minutes)
    design = climbed.design
    assert climbed.seconds == seconds_of(design)
    assert design == LEAST or climbed.seconds <= 60 * minutes
    assert design.candidates is None or design.network["epochs"] == 30
    if climbed.missed:
        later = climb(LEAST, LADDER, seconds_of, minutes_for(climbed.seconds_with_it))
        assert later.missed is None or LADDER.index(later.missed) > LADDER.index(climbed.missed)


def test_a_step_too_dear_leaves_its_time_to_other_parts_and_spare_time_is_not_spent():
    short, long = (climb(LEAST, LADDER, seconds_of, minutes) for minutes in (2.5, 10_000))
    assert (short.design.frozen, short.design.network, short.missed.adds) == ({"pass": 10}, {"epochs": 8}, "larger")
    assert (long.seconds, long.missed) == (20 + 200 + 300 * 3 * 2, None)


@pytest.mark.parametrize("kind", LADDERS)
def test_every_step_of_a_ladder_is_a_valid_study(kind):
    design = Design({"outer": 5}, ["age"])
    for step in ladder_for(kind, single_split=True):
        design = with_step(design, step)
        study = build_study({"data": {"manifest": "unread.csv"}, **design.sections()})
        assert study.ensembles == {"ensemble": ["clinical", "frozen", "network"]}
        models = [settings.get("model", OWN_MODEL) for settings in (design.frozen, design.network)]
        assert all("." in model for model in models if model != OWN_MODEL)
