"""Scores within the groups of a manifest column, never for a group small enough to point at a patient."""

from typing import Any

import numpy as np
import pandas as pd

from orchestrator.evaluation.cases import Arm, Cases, Results
from orchestrator.evaluation.inputs.subgroup_columns import check_subgroups
from orchestrator.evaluation.scored import Scored, Tables
from orchestrator.evaluation.statistics.resampling import Bootstrap

SMALLEST_GROUP = 10  # patients
MOST_GROUPS = 20
REST = "(smaller groups together)"


def group_names(values: pd.Series, patients: pd.Series) -> pd.Series:
    """Each row's group, in the order for showing; missing where it belongs to no group that may be shown."""
    text = values.fillna("").astype(str).str.strip()
    names = text.groupby(text.str.casefold()).transform("min").replace("", "(not given)")
    order = sorted(set(names))
    numbers = pd.to_numeric(text.str.replace(",", "."), errors="coerce").where(np.isfinite)
    if numbers.nunique() > MOST_GROUPS and numbers.count() >= 0.9 * (text != "").sum():
        # A measurement such as age, in thirds. Rounded cuts give away no one's number.
        thirds_at = numbers.quantile([1 / 3, 2 / 3])
        decimals = -int(np.floor(np.log10(np.ptp(thirds_at) or numbers.std()) - 0.5))
        cuts = sorted(set(thirds_at.round(decimals)))
        middle = [f"{cuts[0]:g} to under {cuts[1]:g}"] if len(cuts) == 2 else []
        order = [f"under {cuts[0]:g}", *middle, f"{cuts[-1]:g} and over", "(no number)"]
        thirds = np.where(numbers.isna(), -1, np.searchsorted(cuts, numbers, "right"))
        names = pd.Series(np.array(order)[thirds], index=values.index)
    sizes = patients.groupby(names).nunique()
    large = sizes[sizes >= SMALLEST_GROUP].nlargest(MOST_GROUPS).index
    kept = [name for name in order if name in large]
    if kept and patients[~names.isin(kept)].nunique() >= SMALLEST_GROUP:
        names, kept = names.where(names.isin(kept), REST), [*kept, REST]
    return names.where(names.isin(kept)).astype(pd.CategoricalDtype(kept))


def subgroup_columns(results: Results) -> list[str]:
    return check_subgroups(results.settings.subgroups, list(results.samples.columns))


def subgroup_tables(scored: Scored) -> Tables:
    results = scored.results
    cases, rows = results.cases.pooled, list[dict[str, Any]]()
    metrics = ["auroc", "auprc", "accuracy", *([] if cases.positive is None else ["sensitivity", "specificity"])]
    for column in subgroup_columns(results):
        groups = group_names(cases.rows["sample"].map(results.samples[column]), cases.rows["patient"])
        for name in groups.cat.categories:
            members = np.flatnonzero(groups == name)
            group, arms = cases.take(members), [arm.take(members) for arm in results.leading_arms]
            if cases.positive is None:
                group, arms = _with_own_classes(group, arms)
            estimated = Bootstrap(group, results.settings.resamples, results.seed).estimate(arms)
            rows += [
                {"column": column, "group": name, "method": arm.method, "fraction": arm.fraction}
                | {"patients": group.patient_count, "samples": group.rows["sample"].nunique()}
                | {"classes": group.rows["label"].nunique(), "metric": metric}
                | estimates[metric].columns()
                for arm, estimates in zip(arms, estimated, strict=True)
                for metric in metrics
            ]
    return {"subgroups": pd.DataFrame(rows).drop(columns="sd")} if rows else {}


def _with_own_classes(group: Cases, arms: list[Arm]) -> tuple[Cases, list[Arm]]:
    """A site seldom has every class, and its score among those that it has is what shows a confound."""
    present = np.unique(group.labels)
    # A class that the group lacks becomes -1, which stays a wrong answer.
    renumbered = pd.Index(present).get_indexer
    narrowed = [Arm(arm.method, arm.fraction, arm.probabilities[:, present], renumbered(arm.chosen)) for arm in arms]
    return Cases(group.rows, [group.classes[number] for number in present], None), narrowed
