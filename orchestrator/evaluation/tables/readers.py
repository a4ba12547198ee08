"""Each model beside each human reader and each group of readers, on the cases that they read."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from orchestrator.evaluation.cases import Results
from orchestrator.evaluation.panels import Panel, panels
from orchestrator.evaluation.scored import Scored, Tables
from orchestrator.evaluation.statistics.limits import score_limits
from orchestrator.evaluation.statistics.metrics import kappa
from orchestrator.evaluation.statistics.paper_tests import permutation_tests
from orchestrator.evaluation.statistics.resampling import (
    Bootstrap,
    Estimate,
    Estimates,
    defined_mean,
    defined_sd,
    t_test,
)
from orchestrator.evaluation.statistics.significance import Uncertainty, holm, of_other_readers

PERMUTED = ("accuracy", "balanced_accuracy")
BY_CLASS = ("recall", "specificity", "precision", "f1", "auroc", "accuracy")


@dataclass(frozen=True, eq=False)
class _Scores:
    """On one panel's cases."""

    panel: Panel
    bootstrap: Bootstrap
    human: Estimates
    models: list[Estimates]  # of the leading arms


def reader_tables(scored: Scored) -> Tables:
    results = scored.results
    found = list(_scores(scored))
    if not found:
        return {}
    singly = {each.panel.name: each for each in found if each.panel.kind == "reader"}
    values = pd.DataFrame(
        [row for each in found for row in _rows(results, each, [singly[name] for name in each.panel.readers])]
    )
    family = values.groupby(["kind", "method", "metric", "class"])["p"]
    values["p_holm"] = family.transform(lambda p: holm(p.to_numpy()))
    return {
        "readers": values[values["class"] == ""].drop(columns="class"),
        "readers_per_class": values[values["class"] != ""],
        "agreement": _agreement(results, [each.panel for each in singly.values()]),
    }


def _scores(scored: Scored) -> Iterator[_Scores]:
    results, found = scored.results, panels(scored.results)
    if not found:
        return
    everyone = Bootstrap(found[-1].cases, results.settings.resamples, results.seed)
    models: dict[bytes, list[Estimates]] = {}  # readers mostly read the same cases
    for panel in found:
        bootstrap = everyone.on(panel.cases)
        times_read = np.bincount(panel.rows)
        same_cases = (times_read // np.gcd.reduce(times_read)).tobytes()
        if same_cases not in models:
            arms = [arm.take(panel.rows) for arm in results.leading_arms]
            models[same_cases] = bootstrap.estimate(arms, "every class")
        yield _Scores(panel, bootstrap, bootstrap.estimate([panel.answers], "every class")[0], models[same_cases])


def _rows(results: Results, scores: _Scores, members: list[_Scores]) -> Iterator[dict[str, Any]]:
    panel, cases = scores.panel, scores.panel.cases
    overall = [*PERMUTED, "f1_weighted", "auroc", *([] if cases.positive is None else ["sensitivity", "specificity"])]
    keys = {name: (name, "") for name in overall}
    keys |= {f"{name}/{c}": (name, label) for c, label in enumerate(cases.classes) for name in BY_CLASS}
    who: dict[str, Any] = {"reader": panel.name, "kind": panel.kind, "readers": len(members)}
    who |= {"samples": cases.rows["sample"].nunique(), "patients": cases.patient_count}
    humans = {key: _human_columns(scores, members, key) for key in keys}
    for i, (arm, permuted) in enumerate(zip(results.leading_arms, _permuted(results, panel), strict=True)):
        for key, (metric, label) in keys.items():
            model = scores.models[i][key]
            yield (
                {"method": arm.method, "fraction": arm.fraction, **who, "class": label, "metric": metric}
                | humans[key]
                | {"model": model.value, "model_ci_low": model.ci_low, "model_ci_high": model.ci_high}
                | {"model_sd": model.sd if results.cases.shared_test_set else np.nan}
                | _model_minus_human(scores, members, i, key)
                | {"p_permutation": permuted.get(key, np.nan)}
            )


def _permuted(results: Results, panel: Panel) -> list[dict[str, float]]:
    """Not for a group, as swapping patients takes no account of which readers happened to be asked."""
    if panel.kind == "group":
        return [{} for _ in results.leading_arms]
    pairs = [(arm.take(panel.rows), panel.answers) for arm in results.leading_arms]
    return permutation_tests(panel.cases, pairs, results.settings.resamples, results.seed, PERMUTED)


def _human_columns(scores: _Scores, members: list[_Scores], key: str) -> dict[str, float]:
    human, each = scores.human[key], [member.human[key] for member in members]
    low, high = human.ci_low, human.ci_high
    if scores.panel.kind == "group" and human.draws is not None:
        total = _for_such_readers(scores, members, human, each)
        wider = score_limits(scores.panel.cases, key, human.value, total.error, total.freedom)
        low, high = np.minimum(low, wider[0]), np.maximum(high, wider[1])
    values = np.array([one.value for one in each])
    spread = {"human_mean": defined_mean(values), "human_sd": defined_sd(values)}
    return {"human": human.value, "human_ci_low": low, "human_ci_high": high, **spread}


def _model_minus_human(scores: _Scores, members: list[_Scores], model: int, key: str) -> dict[str, float]:
    lead = scores.models[model][key].minus(scores.human[key])
    if scores.panel.kind == "reader" or lead.draws is None:
        return scores.bootstrap.difference(scores.models[model][key], scores.human[key])
    total = _for_such_readers(
        scores, members, lead, [each.models[model][key].minus(each.human[key]) for each in members]
    )
    return t_test(lead.value, total.error, total.freedom)


def _for_such_readers(scores: _Scores, members: list[_Scores], pooled: Estimate, each: list[Estimate]) -> Uncertainty:
    return of_other_readers(scores.bootstrap, pooled, each, np.array([len(member.panel.rows) for member in members]))


def _agreement(results: Results, readers: list[Panel]) -> pd.DataFrame:
    voices = [(panel.name, pd.Series(panel.answers.chosen, panel.rows)) for panel in readers]
    models = [(f"{arm.method} (model)", pd.Series(arm.chosen)) for arm in results.leading_arms]
    rows, samples = [], results.cases.rows["sample"]
    for (a, first), (b, second) in [
        *((model, voice) for model in models for voice in voices),
        *combinations(voices, 2),
    ]:
        first, second = first.align(second, join="inner")
        if len(first):
            agreed = (first == second).mean(), kappa(first.to_numpy(), second.to_numpy(), len(results.cases.classes))
            rows.append((a, b, samples[first.index].nunique(), *agreed))
    return pd.DataFrame(rows, columns=["rater_a", "rater_b", "samples", "agreement", "kappa"])
