"""What the learning curves answer, in words, and what study could answer the rest."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from orchestrator.evaluation.cases import Results
from orchestrator.evaluation.curves.learning import TWICE
from orchestrator.report.wording import listed, metric_name, number, percent, span

Answer = Mapping[str, Any]  # a row of the table label_answers

NO_GAIN = 0.0005  # is printed as 0.000
MOST_TIMES_NAMED = 10


def curve_answers(results: Results, answers: pd.DataFrame) -> str:
    """For the first metric that has curves."""
    rows: list[Answer] = answers[answers["metric"] == answers["metric"].iloc[0]].to_dict("records")
    unmatched = [row for row in rows if _match_is_unknown(row)]
    unsure = [row for row in rows if _gain_is_unknown(results, row)]
    sentences = [_match(results, row) for row in rows if not (_match_is_unknown(row) or np.isnan(row["margin"]))]
    sentences += [_unknown_matches(results, unmatched)] if unmatched else []
    if (largest := results.fractions[-1]) < 1:
        too_far = f"No model had over {percent(largest)} of the labels, so these data cannot say what twice all of them"
        return " ".join([*sentences, f"{too_far} would buy; a study that includes the fraction 1 could."])
    sentences += [_gain(results, row) for row in rows if not _gain_is_unknown(results, row)]
    return " ".join(sentences + ([_unknown_gains(unsure)] if unsure else []))


def share_text(results: Results, fraction: float) -> str:
    if np.isnan(fraction):
        return f"over {percent(TWICE)}"
    return f"{percent(fraction)} or less" if fraction <= results.fractions[0] else f"{fraction:.0%}"


def match_span(results: Results, row: Answer) -> str:
    """One text where both limits are cut off alike."""
    return " to ".join(dict.fromkeys(share_text(results, row[limit]) for limit in ("match_ci_low", "match_ci_high")))


def _match(results: Results, row: Answer) -> str:
    name, fraction, goal = _names([row]), row["fraction_to_match"], _goal(results, row)
    patients = "" if np.isnan(count := row["patients"] * fraction) else f" ({count:,.0f} patients)"
    if np.isnan(row["match_ci_low"]):
        return f"Even with twice the labels, {name} would not {goal} (95% confidence)."
    if row["match_ci_high"] <= results.fractions[0]:
        return (
            f"{name} needed at most {percent(fraction)} of the labels{patients} to {goal} (95% confidence); "
            "a study with smaller fractions could say how few."
        )
    share, needed = share_text(results, fraction), "needed" if fraction <= results.fractions[-1] else "would need"
    return f"{name} {needed} {share} of the labels{patients} to {goal} (95% CI {match_span(results, row)})."


def _unknown_matches(results: Results, rows: list[Answer]) -> str:
    found = [f"{share_text(results, row['fraction_to_match'])} (95% CI {match_span(results, row)})" for row in rows]
    times = max(row["times_the_patients"] for row in rows)
    more = f"about {max(2, math.ceil(times))}" if times <= MOST_TIMES_NAMED else f"over {MOST_TIMES_NAMED}"
    return (
        f"These data cannot say how many labels {_names(rows)} would need to {_goal(results, rows[0])}: the fit gave "
        f"{listed(found)}. Telling whether twice the labels suffice would take {more} times as many test patients."
    )


def _goal(results: Results, row: Answer) -> str:
    metric = metric_name(row["metric"])
    labels = "all the labels" if results.fractions[-1] == 1 else f"{percent(results.fractions[-1])} of the labels"
    if row["method"] == results.baseline:
        return f"come within {row['margin']:g} of its own {metric} with {labels}"
    return f"match the {metric} that the baseline “{results.baseline}” had with {labels}"


def _gain(results: Results, row: Answer) -> str:
    whose = f"the {metric_name(row['metric'])} of {_names([row])}"
    if row["gain_ci_high"] <= results.settings.margin:
        return f"Twice as many labels would add little to {whose}: {_gain_text(row)}."
    return f"Twice as many labels would raise {whose} by {_gain_text(row)}."


def _unknown_gains(rows: list[Answer]) -> str:
    widest = max(rows, key=lambda row: row["gain_ci_high"])
    return (
        f"These data cannot say whether twice as many labels would raise the {metric_name(widest['metric'])} of "
        f"{_names(rows)}: the fit gave a gain of {listed([_gain_text(row) for row in rows])}. A study of the same "
        f"patients at label fractions {widest['next_fractions']}, with {widest['next_repeats']} repeats, should "
        f"narrow the {'widest ' if len(rows) > 1 else ''}interval to about {number(widest['next_gain_width'])} across."
    )


def _gain_text(row: Answer) -> str:
    return f"{number(row['gain'])} (95% CI {span(row['gain_ci_low'], row['gain_ci_high'])})"


def _names(rows: list[Answer]) -> str:
    return listed([f"“{row['method']}”" for row in rows])


def _match_is_unknown(row: Answer) -> bool:
    """Twice the labels may suffice, and may not."""
    return not np.isnan(row["times_the_patients"])


def _gain_is_unknown(results: Results, row: Answer) -> bool:
    """It may be none, and it may be one that matters."""
    return bool(row["gain_ci_low"] < NO_GAIN and row["gain_ci_high"] > results.settings.margin)
