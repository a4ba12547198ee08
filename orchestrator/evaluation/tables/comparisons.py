"""Each method against the baseline, on the same patients."""

import numpy as np
import pandas as pd

from orchestrator.evaluation.scored import Scored, Tables
from orchestrator.evaluation.statistics.metrics import COMPARED
from orchestrator.evaluation.statistics.paper_tests import permutation_tests
from orchestrator.evaluation.statistics.significance import holm, paired


def comparison_tables(scored: Scored) -> Tables:
    results, bootstrap, scores = scored.results, scored.bootstrap, scored.scores
    pairs = [
        (arm, baseline)
        for arm in results.arms
        if (baseline := results.arm(results.baseline, arm.fraction)) and baseline is not arm
    ]
    finished = [pair for pair in pairs if pair[0].complete and pair[1].complete]
    tests = permutation_tests(results.cases, finished, results.settings.resamples, results.seed)
    permuted = dict(zip(finished, tests, strict=True))
    columns = ["method_a", "method_b", "fraction", "metric", "difference", "ci_low", "ci_high", "p", "p_holm"]
    values = pd.DataFrame(
        [
            {"method_a": a.method, "method_b": b.method, "fraction": a.fraction, "metric": metric}
            | paired(results, bootstrap, scores[a][metric], scores[b][metric])
            | {"p_permutation": permuted[a, b][metric] if (a, b) in permuted else np.nan}
            for a, b in pairs
            for metric in COMPARED
        ],
        columns=[*columns, "p_permutation", "p_uncorrected"],
    )
    if pairs:
        values["p_holm"] = values.groupby(["fraction", "metric"])["p"].transform(lambda p: holm(p.to_numpy()))
    return {"comparisons": values}
