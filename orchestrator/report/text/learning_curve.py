"""What the learning curves answer, in words, and what study could answer the rest."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from orchestrator.evaluation.cases import Results
from orchestrator.evaluation.curves.learning import TWICE
from orchestrator.report.wording import metric_name, number, percent, span

Answer = Mapping[str, Any]  # a row of the table label_answers

NO_GAIN = 0.0005  # is printed as 0.000
MOST_TIMES_NAMED = 10


def curve_answers(results: Results, answers: pd.DataFrame) -> str:
    """For the first metric that has curves."""
    rows = answers[answers["metric"] == answers["metric"].iloc[0]].to_dict("records")
    sentences = [sentence for row in rows for sentence in (_match(results, row), _gain(results, row)) if sentence]
    if unsure := [row for row in rows if _gain_is_unknown(results, row)]:
        widest = max(unsure, key=lambda row: row["gain_ci_high"])
        now, then = widest["gain_ci_high"] - widest["gain_ci_low"], widest["next_gain_width"]
        sentences.append(
            f"A study of the same patients at label fractions {widest['next_fractions']}, with "
            f"{widest['next_repeats']} repeats, should bring the width of that interval for “{widest['method']}” from "
            f"{number(now)} to about {number(then)}; beyond that, it takes more test patients."
        )
    return " ".join(sentences)


def share_text(results: Results, fraction: float) -> str:
    if np.isnan(fraction):
        return f"over {percent(TWICE)}"
    return f"{percent(fraction)} or less" if fraction <= results.fractions[0] else f"{fraction:.0%}"


def match_span(results: Results, row: Answer) -> str:
    """One text where both limits are cut off alike."""
    return " to ".join(dict.fromkeys(share_text(results, row[limit]) for limit in ("match_ci_low", "match_ci_high")))


def _match(results: Results, row: Answer) -> str:
    if np.isnan(row["margin"]):  # the baseline has no curve yet
        return ""
    name, metric, fraction = f"“{row['method']}”", metric_name(row["metric"]), row["fraction_to_match"]
    labels = "all the labels" if results.fractions[-1] == 1 else f"{percent(results.fractions[-1])} of the labels"
    goal = f"match the {metric} that the baseline “{results.baseline}” had with {labels}"
    if row["method"] == results.baseline:
        goal = f"come within {row['margin']:g} of its own {metric} with {labels}"
    if np.isnan(row["match_ci_low"]):
        return f"Even with twice the labels, {name} would not {goal} (95% confidence)."
    if row["match_ci_high"] <= results.fractions[0]:
        return (
            f"{name} needed at most {percent(fraction)} of the labels{_patients(row)} to {goal} (95% confidence); "
            "a study with smaller fractions could say how few."
        )
    needed = f"{share_text(results, fraction)} of the labels{_patients(row)}"
    interval = f"95% CI {match_span(results, row)}"
    if not np.isnan(row["match_ci_high"]):
        return f"{name} needed {needed} to {goal} ({interval})."
    times = row["times_the_patients"]
    more = f"about {max(2, math.ceil(times))}" if times <= MOST_TIMES_NAMED else f"over {MOST_TIMES_NAMED}"
    return (
        f"These data cannot say how many labels {name} needs to {goal}: the curve gave {needed} ({interval}), and it "
        f"would take {more} times as many test patients to tell whether twice the labels suffice."
    )


def _patients(row: Answer) -> str:
    patients = row["patients"] * row["fraction_to_match"]
    return "" if np.isnan(patients) else f" ({patients:,.0f} patients)"


def _gain(results: Results, row: Answer) -> str:
    whose = f"the {metric_name(row['metric'])} of “{row['method']}”"
    gain = f"{number(row['gain'])} (95% CI {span(row['gain_ci_low'], row['gain_ci_high'])})"
    if _gain_is_unknown(results, row):
        return f"These data cannot say whether twice as many labels would raise {whose}: the curve gave {gain}."
    if row["gain_ci_high"] <= results.settings.margin:
        return f"Twice as many labels would add little to {whose}: {gain}."
    return f"Twice as many labels would raise {whose} by {gain}."


def _gain_is_unknown(results: Results, row: Answer) -> bool:
    """It may be none, and it may be one that matters."""
    return bool(row["gain_ci_low"] < NO_GAIN and row["gain_ci_high"] > results.settings.margin)
