"""Each label fraction against the baseline with all its labels."""

from itertools import takewhile
from typing import Any

import numpy as np
import pandas as pd

from orchestrator.evaluation.cases import Arm, Results
from orchestrator.evaluation.scored import Scored, Tables
from orchestrator.evaluation.statistics.significance import compare


def efficiency_metrics(results: Results) -> list[str]:
    return list(dict.fromkeys([results.metric, "auprc"]))


def reference_arm(results: Results) -> Arm | None:
    return results.arm(results.baseline, results.fractions[-1])


def label_efficiency_tables(scored: Scored) -> Tables:
    results, bootstrap, scores = scored.results, scored.bootstrap, scored.scores
    reference = reference_arm(results)
    if len(results.fractions) < 2 or reference is None or not reference.complete:
        return {}
    margin = results.settings.margin

    def against_reference(arm: Arm, metric: str) -> dict[str, Any]:
        test = compare(bootstrap, scores[arm][metric], scores[reference][metric])
        return (
            {"method": arm.method, "fraction": arm.fraction, "metric": metric}
            | {"estimate": scores[arm][metric].value, "mean": scores[arm][metric].mean}
            | {name: test[name] for name in ("difference", "ci_low", "ci_high")}
            | {"within_margin": bool(arm is reference or test["ci_low"] > -margin), "finished": arm.complete}
        )

    rows = [against_reference(arm, metric) for metric in efficiency_metrics(results) for arm in results.arms]
    values, needed = pd.DataFrame(rows), []
    for (metric, method), own in values.groupby(["metric", "method"], sort=False):
        # From the largest fraction down, stopping at the first miss: one lucky fraction cannot make the claim.
        passed = list(takewhile(lambda row: row.within_margin, own.sort_values("fraction")[::-1].itertuples()))
        finished = bool(own["finished"].all())
        needed.append((method, metric, margin, passed[-1].fraction if passed and finished else np.nan, finished))
    smallest = pd.DataFrame(needed, columns=["method", "metric", "margin", "smallest_fraction", "finished"])
    return {"labels_needed": smallest, "label_efficiency": values}
