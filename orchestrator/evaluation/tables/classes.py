"""Each class against the rest, and which classes are taken for which."""

from typing import Any

import numpy as np
import pandas as pd

from orchestrator.evaluation.cases import ARM, Arm, Cases, Results
from orchestrator.evaluation.scored import Scored, Scores, Tables, estimate_rows
from orchestrator.evaluation.statistics.metrics import confusion_matrix

PER_CLASS = ("recall", "specificity", "precision", "f1", "auroc", "auprc", "accuracy")


def class_tables(scored: Scored) -> Tables:
    per_class = _per_class(scored.results, scored.scores)
    tables = {"per_class": per_class, "confusion": _confusion(scored.results)}
    means = per_class[[*ARM, "class", "metric", "mean", "sd"]]
    return tables | ({"class_fold_means": means} if means["sd"].notna().any() else {})


def _per_class(results: Results, scores: Scores) -> pd.DataFrame:
    rows: list[dict[str, Any]] = []
    for arm in results.arms:
        for c, name in enumerate(results.cases.classes):
            own = {metric: scores[arm][f"{metric}/{c}"] for metric in PER_CLASS}
            rows += estimate_rows(results.cases, arm, own, **{"class": name})
    return pd.DataFrame(rows)


def _confusion(results: Results) -> pd.DataFrame:
    cases = results.cases
    return pd.DataFrame(
        [
            (arm.method, arm.fraction, cases.classes[truth], cases.classes[said], count)
            for arm in results.arms
            if arm.complete
            for (truth, said), count in np.ndenumerate(confusion_matrix(cases.labels, arm.chosen, len(cases.classes)))
        ],
        columns=[*ARM, "label", "predicted", "count"],
    )


def confusion_of(cases: Cases, arm: Arm) -> tuple[np.ndarray, np.ndarray]:
    """The counts, a row for each true class, and each one's share of its row."""
    counts = confusion_matrix(cases.labels, arm.chosen, len(cases.classes))
    return counts, counts / np.maximum(counts.sum(1, keepdims=True), 1)
