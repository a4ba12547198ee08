"""The fitted learning curves, and their answers: how many labels match the baseline, and what twice as many buy."""

from typing import Any

import numpy as np
import pandas as pd

from orchestrator.evaluation.curves.learning import TWICE, Goal, LearningCurve, learning_curves, measured_goal
from orchestrator.evaluation.scored import Scored, Tables
from orchestrator.evaluation.tables.label_efficiency import efficiency_metrics, reference_arm
from orchestrator.hashing import seed_from

SMALL_FRACTIONS = (0.2, 0.4)  # a curve is steepest there, so they pin it down best
FEWEST_REPEATS = 3


def learning_curve_tables(scored: Scored) -> Tables:
    points, answers = [], []
    for metric in efficiency_metrics(scored.results):
        curves = learning_curves(scored, metric)
        for method, curve in curves.items():
            name, fractions = {"method": method, "metric": metric}, np.append(curve.fractions, TWICE)
            band = dict(zip(("fitted", "ci_low", "ci_high"), curve.band(fractions), strict=True))
            points.append(pd.DataFrame(name | {"fraction": fractions} | band))
            gain = dict(zip(("gain", "gain_ci_low", "gain_ci_high"), curve.gain(), strict=True))
            # The baseline would match itself at its largest fraction, which says nothing.
            margin = scored.results.settings.margin if method == scored.results.baseline else 0.0
            match = _match(curve, _goal(scored, metric, curves, method), margin)
            answers.append(name | {"patients": _labelled_patients(scored)} | match | gain | _next_study(scored, curve))
    if not points:
        return {}
    return {"label_answers": pd.DataFrame(answers), "learning_curve": pd.concat(points, ignore_index=True)}


def _goal(scored: Scored, metric: str, curves: dict[str, LearningCurve], method: str) -> Goal | None:
    """The baseline at the study's largest fraction: on its curve, or as measured if it has no other fraction."""
    results, reference = scored.results, reference_arm(scored.results)
    if reference is None:
        return None
    if results.baseline in curves:
        return curves[results.baseline].at_largest
    measured, nearest = scored.scores[reference][metric], results.arm(method, curves[method].fractions[-1])
    if measured.draws is None or sum(arm.method == results.baseline for arm in results.arms) > 1:
        return None
    assert nearest is not None
    return measured_goal(measured, scored.scores[nearest][metric], seed_from(results.seed, results.baseline))


def _match(curve: LearningCurve, goal: Goal | None, margin: float) -> dict[str, float]:
    """Fractions are cut off at the smallest that was trained, and are empty beyond twice the labels."""
    names = "margin", "fraction_to_match", "match_ci_low", "match_ci_high", "times_the_patients"
    if goal is None:
        return dict.fromkeys(names, np.nan)
    found = np.maximum(curve.fraction_to_match(goal, margin), curve.fractions[0])
    times = np.nan
    if found[1] <= TWICE < found[2]:  # how many more test patients would tell whether twice the labels suffice
        lead, low, high = curve.lead_with_twice(goal)
        times = ((lead - low if lead > 0 else high - lead) / max(abs(lead), 1e-6)) ** 2
    return dict(zip(names, (margin, *np.where(found <= TWICE, found, np.nan), times), strict=True))


def _next_study(scored: Scored, curve: LearningCurve) -> dict[str, Any]:
    """A study of the same patients that would tell the gain better."""
    added = [fraction for fraction in SMALL_FRACTIONS if fraction < curve.fractions[0]]
    fractions, repeats = np.union1d(curve.fractions, [*added, 1.0]), scored.results.cases.repeats
    more = max(FEWEST_REPEATS, 2 * repeats)
    return {
        "next_fractions": ", ".join(f"{fraction:g}" for fraction in fractions),
        "next_repeats": more,
        "next_gain_width": curve.gain_width_with(fractions, more / repeats),
    }


def _labelled_patients(scored: Scored) -> float:
    """Outside a test fold, on average. Predictions alone do not tell."""
    if scored.run is None:
        return np.nan
    cases = scored.results.cases
    tested = np.mean([len(np.unique(cases.patients[rows])) for rows in cases.folds.values()])
    return round(scored.run.table("folds")["patient"].nunique() - tested)
