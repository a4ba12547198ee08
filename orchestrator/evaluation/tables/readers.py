"""Each model beside each human reader and each group of readers, on the cases that they read."""

from collections.abc import Iterator
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from orchestrator.evaluation.cases import Results
from orchestrator.evaluation.panels import Panel, panels
from orchestrator.evaluation.scored import Scored, Tables
from orchestrator.evaluation.statistics.metrics import kappa
from orchestrator.evaluation.statistics.paper_tests import permutation_tests
from orchestrator.evaluation.statistics.resampling import Bootstrap
from orchestrator.evaluation.statistics.significance import holm

TESTED = ("accuracy", "balanced_accuracy")
BY_CLASS = ("recall", "specificity", "precision", "f1", "accuracy")


def reader_tables(scored: Scored) -> Tables:
    results = scored.results
    found = panels(results)
    if not found:
        return {}
    values = pd.DataFrame([row for panel in found for row in _beside_the_models(results, panel)])
    family = values.groupby(["kind", "method", "metric", "class"])["p_permutation"]
    values["p_holm"] = family.transform(lambda p: holm(p.to_numpy()))
    return {
        "readers": values[values["class"] == ""].drop(columns="class"),
        "readers_per_class": values[values["class"] != ""],
        "agreement": _agreement(results, [panel for panel in found if panel.kind == "reader"]),
    }


def _beside_the_models(results: Results, panel: Panel) -> Iterator[dict[str, Any]]:
    cases, resamples = panel.cases, results.settings.resamples
    models = [arm.take(panel.rows) for arm in results.leading_arms]
    bootstrap = Bootstrap(cases, resamples, results.seed)
    human, *estimated = bootstrap.estimate([panel.answers, *models], "none")
    tests = permutation_tests(cases, [(model, panel.answers) for model in models], resamples, results.seed, TESTED)
    overall = [*TESTED, "f1_weighted", *([] if cases.positive is None else ["sensitivity", "specificity"])]
    keys = {name: (name, "") for name in overall}
    keys |= {f"{name}/{c}": (name, label) for c, label in enumerate(cases.classes) for name in BY_CLASS}
    who: dict[str, Any] = {"reader": panel.name, "kind": panel.kind}
    who |= {"samples": cases.rows["sample"].nunique(), "patients": cases.patient_count}
    for model, estimates, test in zip(models, estimated, tests, strict=True):
        for key, (metric, label) in keys.items():
            row = {"method": model.method, "fraction": model.fraction, **who, "class": label, "metric": metric}
            for name, estimate in ("human", human[key]), ("model", estimates[key]):
                row |= {name: estimate.mean, f"{name}_ci_low": estimate.ci_low, f"{name}_ci_high": estimate.ci_high}
            yield row | bootstrap.difference(estimates[key], human[key]) | {"p_permutation": test.get(key, np.nan)}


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
