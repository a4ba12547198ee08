"""Each method's scores: overall and by fold."""

import numpy as np
import pandas as pd

from orchestrator.evaluation.cases import ARM, Results
from orchestrator.evaluation.scored import Scored, Scores, Tables, estimate_rows
from orchestrator.evaluation.statistics.resampling import defined_mean, fold_values


def performance_tables(scored: Scored) -> Tables:
    summary = _summary(scored.results, scored.scores)
    tables = {"summary": summary, "per_fold": _per_fold(scored.results, scored.scores)}
    return tables | ({"fold_means": summary[[*ARM, "metric", "mean", "sd"]]} if summary["sd"].notna().any() else {})


def _summary(results: Results, scores: Scores) -> pd.DataFrame:
    cases, rows = results.cases, []
    for arm, estimates in scores.items():
        pooled = fold_values(cases.pooled, arm, "overall")
        for row in estimate_rows(cases, arm, estimates):
            rows.append(row | {"pooled": defined_mean(pooled[row["metric"]]) if arm.complete else np.nan})
    return pd.DataFrame(rows)


def _per_fold(results: Results, scores: Scores) -> pd.DataFrame:
    return pd.DataFrame(
        [
            (arm.method, arm.fraction, repeat, outer, metric, estimate.folds[i])
            for arm, estimates in scores.items()
            for i, ((repeat, outer), rows) in enumerate(results.cases.folds.items())
            if np.isfinite(arm.probabilities[rows]).all()
            for metric, estimate in estimates.items()
            if "/" not in metric
        ],
        columns=[*ARM, "repeat", "outer", "metric", "value"],
    )
