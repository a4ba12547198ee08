"""What each file decides for itself, where the study leaves it open, must come out alike across a cohort."""

import itertools
from collections.abc import Mapping

from data_prep.errors import InputError
from data_prep.sampling.intensity import rule_for
from data_prep.sampling.samples import SampleFacts
from data_prep.settings import Preprocessing, Rule

NAMED = 3
LIKE_BRIGHTNESS = 4  # as a factor; like pictures that truly differ in bit depth lie 16 times apart


def settled(preprocessing: Preprocessing, samples: Mapping[str, SampleFacts]) -> Preprocessing:
    """With those decisions written in, so that a saved model makes them alike for every new file. No pixel changes."""
    rules = tuple(_rule(preprocessing, channel, samples) for channel in range(len(preprocessing.intensity)))
    units = {name: facts.unit for name, facts in samples.items()}
    if len(set(units.values())) > 1:
        raise InputError(
            f"`spacing` would be in mm for {_some(units, 'mm')}, but in pixels for {_some(units, 'pixels')}, whose "
            "files give no pixel size. Set `spacing_unit: pixels` under `data`, or use files that all give one."
        )
    return preprocessing.model_copy(update={"intensity": rules, "spacing_unit": next(iter(units.values()))})


def _rule(preprocessing: Preprocessing, channel: int, samples: Mapping[str, SampleFacts]) -> Rule:
    where = f" in the channel {preprocessing.channels[channel]}" if preprocessing.channels else ""
    _check_bit_depths(channel, where, samples)
    looks = {name: look for name, facts in samples.items() if facts.looks and (look := facts.looks[channel])}
    if {"ct", "unclear"} <= set(looks.values()):
        raise InputError(
            f"The values{where} look like CT for {_some(looks, 'ct')}, but could be CT or not for "
            f"{_some(looks, 'unclear')}, so the same tissue might be scaled in two ways. Set `intensity` under `data`: "
            "{window: [-1000, 1000]} or another window for CT, or robust for MRI. Unsigned CT needs 1024 taken off."
        )
    rules = set(map(rule_for, looks.values()))
    return rules.pop() if len(rules) == 1 else preprocessing.intensity[channel]


def _check_bit_depths(channel: int, where: str, samples: Mapping[str, SampleFacts]) -> None:
    """Pictures of one kind and of like values must not be taken for different bit depths."""
    guesses = [(guess, name) for name, facts in samples.items() if facts.guesses and (guess := facts.guesses[channel])]
    ranked = sorted((numbers, level, (black, white), name) for (numbers, black, white, level), name in guesses)
    for (numbers, level, window, name), (other_numbers, other_level, other_window, other) in itertools.pairwise(ranked):
        if numbers == other_numbers and window != other_window and other_level < LIKE_BRIGHTNESS * level:
            raise InputError(
                f"The pictures{where} do not say which value is white. {name} would be shown from {window[0]:g} to "
                f"{window[1]:g} and {other} from {other_window[0]:g} to {other_window[1]:g}, though their values are "
                "alike. Give one range for all under `data`, as in `intensity: {window: [0, 16383]}` for 14 bits."
            )


def _some(by_sample: Mapping[str, str | None], wanted: str) -> str:
    names = [name for name, value in by_sample.items() if value == wanted]
    return ", ".join(names[:NAMED]) + (f" and {len(names) - NAMED} more" if len(names) > NAMED else "")
