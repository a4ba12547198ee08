"""Each method against the baseline, on the same patients."""

from typing import Any

import numpy as np
import pandas as pd

from orchestrator.evaluation.cases import Arm
from orchestrator.evaluation.scored import Scored, Tables
from orchestrator.evaluation.statistics.metrics import COMPARED
from orchestrator.evaluation.statistics.paper_tests import paired_t_test, permutation_tests
from orchestrator.evaluation.statistics.significance import compare, holm

BY_CLASS = ("recall", "precision", "f1", "auroc", "accuracy")
PAIR = ["method_a", "method_b", "fraction"]
VERDICT = ["metric", "difference", "ci_low", "ci_high", "p", "p_holm", "detectable"]


def comparison_tables(scored: Scored) -> Tables:
    results, cases = scored.results, scored.results.cases
    pairs = [
        (arm, baseline)
        for arm in results.arms
        if (baseline := results.arm(results.baseline, arm.fraction)) and baseline is not arm
    ]
    finished = [pair for pair in pairs if pair[0].complete and pair[1].complete]
    permuted = dict(
        zip(finished, permutation_tests(cases, finished, results.settings.resamples, results.seed), strict=True)
    )
    overall = _with_holm(
        [
            _row(scored, *pair, metric) | {"p_permutation": permuted[pair][metric] if pair in permuted else np.nan}
            for pair in pairs
            for metric in COMPARED
        ],
        [*PAIR, *VERDICT, "p_permutation", "p_uncorrected"],
    )
    if not finished:
        return {"comparisons": overall}
    by_class = _with_holm(
        [
            _row(scored, *pair, f"{metric}/{c}") | {"class": name}
            for pair in pairs
            for c, name in enumerate(cases.classes)
            for metric in BY_CLASS
        ],
        [*PAIR, "class", *VERDICT, "p_uncorrected"],
    )
    both = pd.concat([overall.assign(**{"class": ""}), by_class], ignore_index=True).dropna(subset="difference")
    papers = both[[*PAIR, "class", "metric", "p_permutation", "p_uncorrected"]].reset_index(drop=True)
    return {"comparisons": overall, "class_comparisons": by_class, "paper_tests": papers}


def _row(scored: Scored, a: Arm, b: Arm, key: str) -> dict[str, Any]:
    first, second = scored.scores[a][key], scored.scores[b][key]
    return (
        {"method_a": a.method, "method_b": b.method, "fraction": a.fraction, "metric": key.partition("/")[0]}
        | compare(scored.bootstrap, first, second)
        | {"p_uncorrected": paired_t_test(scored.results.cases, first, second)}
    )


def _with_holm(rows: list[dict[str, Any]], columns: list[str]) -> pd.DataFrame:
    """A family is all the rows of one metric and fraction."""
    values = pd.DataFrame(rows, columns=columns)
    if rows:
        values["p_holm"] = values.groupby(["fraction", "metric"])["p"].transform(lambda p: holm(p.to_numpy()))
    return values
