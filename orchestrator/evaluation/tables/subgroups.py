"""Scores within the groups of a manifest column, and each group's difference from the column's largest."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from orchestrator.evaluation.cases import Arm, Cases, Results
from orchestrator.evaluation.inputs.subgroup_columns import check_subgroups
from orchestrator.evaluation.scored import Scored, Tables
from orchestrator.evaluation.statistics.intervals import UNKNOWN, Interval, difference
from orchestrator.evaluation.statistics.metrics import RANKING
from orchestrator.evaluation.statistics.resampling import Estimate, Estimates
from orchestrator.evaluation.tables.groups import group_names

RATES = ("sensitivity", "specificity")


@dataclass(frozen=True, eq=False)
class _Group:
    name: str
    cases: Cases
    scores: dict[Arm, Estimates]


def subgroup_columns(results: Results) -> list[str]:
    return check_subgroups(results.settings.subgroups, list(results.samples.columns))


def subgroup_tables(scored: Scored) -> Tables:
    results, rows = scored.results, scored.results.cases.rows
    scores, differences = list[dict[str, Any]](), list[dict[str, Any]]()
    for column in subgroup_columns(results):
        names = group_names(rows["sample"].map(results.samples[column]), rows["patient"])
        groups = [_group(scored, name, np.flatnonzero(names == name)) for name in names.cat.categories]
        scores += [{"column": column} | row for group in groups for row in _score_rows(group)]
        differences += [{"column": column} | row for row in _difference_rows(groups)]
    tables = {"subgroups": pd.DataFrame(scores).drop(columns="sd")} if scores else {}
    return tables | ({"subgroup_differences": pd.DataFrame(differences)} if differences else {})


def _group(scored: Scored, name: str, members: np.ndarray) -> _Group:
    whole = scored.results.leading_arms
    cases, arms = scored.results.cases.pooled.take(members), [arm.take(members) for arm in whole]
    if cases.positive is None:
        cases, arms = _with_own_classes(cases, arms)
    bootstrap, scores = scored.bootstrap.on(cases), {}
    metrics = [*RANKING, "accuracy", *([] if cases.positive is None else RATES)]
    for arm, estimates in zip(whole, bootstrap.estimate(arms), strict=True):
        scores[arm] = {metric: estimates[metric] for metric in metrics}
        if arm.decided and cases.positive is not None:
            [tuned] = bootstrap.estimate([arm.decided.take(members)], "none")
            scores[arm] |= {f"tuned_{rate}": tuned[rate] for rate in RATES}
    return _Group(name, cases, scores)


def _with_own_classes(group: Cases, arms: list[Arm]) -> tuple[Cases, list[Arm]]:
    """A site seldom has every class, and its score among those that it has is what shows a confound."""
    present = np.unique(group.labels)
    # A class that the group lacks becomes -1, which stays a wrong answer.
    renumbered = pd.Index(present).get_indexer
    narrowed = [Arm(arm.method, arm.fraction, arm.probabilities[:, present], renumbered(arm.chosen)) for arm in arms]
    return Cases(group.rows, [group.classes[number] for number in present], None), narrowed


def _score_rows(group: _Group) -> Iterator[dict[str, Any]]:
    rows = group.cases.rows
    sizes = {"patients": group.cases.patient_count, "samples": rows["sample"].nunique()}
    sizes["classes"] = rows["label"].nunique()
    for arm, estimates in group.scores.items():
        which = {"group": group.name, "method": arm.method, "fraction": arm.fraction, **sizes}
        yield from (which | {"metric": metric} | estimate.columns() for metric, estimate in estimates.items())


def _difference_rows(groups: list[_Group]) -> Iterator[dict[str, Any]]:
    largest = max(groups, key=lambda group: group.cases.patient_count, default=None)
    for group in groups:
        if largest is None or group is largest:
            continue
        for arm, estimates in group.scores.items():
            which = {"group": group.name, "reference": largest.name, "method": arm.method, "fraction": arm.fraction}
            for metric, own in estimates.items():
                comparable = metric not in RANKING or group.cases.classes == largest.cases.classes
                gap = _gap(own, largest.scores[arm][metric]) if comparable else UNKNOWN
                yield which | {
                    "metric": metric,
                    "difference": gap.estimate,
                    "ci_low": gap.ci_low,
                    "ci_high": gap.ci_high,
                }


def _gap(first: Estimate, second: Estimate) -> Interval:
    """Groups can share patients, as left and right do, so the draws say how far their scores move together."""
    if first.draws is None or second.draws is None:
        return UNKNOWN
    correlation = pd.DataFrame({"first": first.draws, "second": second.draws}).corr().fillna(0).iloc[0, 1]
    return difference(Interval.of(first), Interval.of(second), correlation)
