"""Scores within the groups of a manifest column, never for a group small enough to point at a patient."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from data_prep.errors import InputError
from orchestrator.evaluation.cases import Arm, Cases, Results
from orchestrator.evaluation.performance import at_fraction
from orchestrator.evaluation.resampling import Bootstrap
from orchestrator.report.table import Table, by_metric

SMALLEST_GROUP = 10  # patients
MOST_GROUPS = 20
REST = "(smaller groups together)"


def check_subgroups(names: Sequence[str], columns: Sequence[str]) -> list[str]:
    """The columns that `names` mean, whatever their case."""
    usable = {column.casefold(): column for column in columns if column not in ("sample", "patient", "label")}
    if unknown := [name for name in names if name.strip().casefold() not in usable]:
        raise InputError(
            f"Subgroups: {', '.join(map(repr, unknown))} is not a column that can form subgroups. "
            f"The columns that can: {', '.join(usable.values()) or 'none'}."
        )
    return list(dict.fromkeys(usable[name.strip().casefold()] for name in names))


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


def subgroups_table(results: Results) -> tuple[Table | None, list[str]]:
    """The table, and a note for each column that has no group to show."""
    cases, rows, notes = results.cases.pooled, list[dict[str, Any]](), []
    metrics = ["auroc", "auprc", "accuracy", *([] if cases.positive is None else ["sensitivity", "specificity"])]
    for column in check_subgroups(results.settings.subgroups, list(results.samples.columns)):
        groups = group_names(cases.rows["sample"].map(results.samples[column]), cases.rows["patient"])
        if groups.isna().all():
            notes.append(f"No subgroups are shown for “{column}”: no value is shared by {SMALLEST_GROUP} patients.")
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
    if not rows:
        return None, notes
    values = pd.DataFrame(rows).drop(columns="sd")
    caption = (
        "Exploratory: scores are pooled over folds, and their 95% intervals are not adjusted for the number of groups, "
        "so a gap between groups is a question rather than a finding. AUPRC and accuracy also move with a group's mix "
        f"of classes. Groups of fewer than {SMALLEST_GROUP} patients are merged, or left out if still too few."
    )
    keys = ["column", "group", "patients", "classes", "method", "fraction"]
    if (values["classes"] == len(cases.classes)).all():
        keys.remove("classes")
    else:
        caption += " AUROC and AUPRC cover the classes that a group has, and need two."
    caption += at_fraction(results)
    shown = by_metric(values, keys, metrics)
    return Table("subgroups", "Patients and subgroups", "Subgroups", caption, values, shown, len(shown) > 15), notes


def _with_own_classes(group: Cases, arms: list[Arm]) -> tuple[Cases, list[Arm]]:
    """A site seldom has every class, and its score among those that it has is what shows a confound."""
    present = np.unique(group.labels)
    # A class that the group lacks becomes -1, which stays a wrong answer.
    renumbered = pd.Index(present).get_indexer
    narrowed = [Arm(arm.method, arm.fraction, arm.probabilities[:, present], renumbered(arm.chosen)) for arm in arms]
    return Cases(group.rows, [group.classes[number] for number in present], None), narrowed
