"""From a tidy table of numbers to lines of text."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from orchestrator.evaluation.cases import Results
from orchestrator.progress import counted
from orchestrator.report.wording import UNDEFINED, heading, number, percent, span

Row = Mapping[str, Any]


def estimate_cell(row: Row) -> str:
    if row.get("folds_missing"):
        return "unfinished"
    if np.isnan(row["estimate"]):
        return UNDEFINED
    gaps = f"; undefined in {counted(row['folds_undefined'], 'fold')}" if row.get("folds_undefined") else ""
    return f"{number(row['estimate'])}\n({span(row['ci_low'], row['ci_high'])}{gaps})"


def mean_and_sd(mean: float, sd: float) -> str:
    return number(mean) + ("" if np.isnan(sd) else f" ± {number(sd)}")


def difference_cell(row: Row) -> str:
    if np.isnan(row["difference"]):
        return UNDEFINED
    return f"{number(row['difference'], '+')}\n({span(row['ci_low'], row['ci_high'], '+')})"


def show(values: pd.DataFrame, keys: Sequence[str], cells: Callable[[Row], Mapping[str, str]]) -> pd.DataFrame:
    """One line for each distinct `keys`, holding the cells of all its rows. Keys that say nothing are left out."""
    idle = {"fraction": 1.0, "repeat": 0}
    keys = [key for key in keys if key in values and not (key in idle and (values[key] == idle[key]).all())]
    lines: dict[tuple[Any, ...], dict[str, str]] = {}
    for row in values.to_dict("records"):
        named = {heading(key): percent(row[key]) if key == "fraction" else str(row[key]) for key in keys}
        lines.setdefault(tuple(row[key] for key in keys), named).update(cells(row))
    return pd.DataFrame(list(lines.values()), dtype=object).fillna("")


def by_metric(values: pd.DataFrame, keys: Sequence[str], metrics: Sequence[str]) -> pd.DataFrame:
    """A column of estimates for each of `metrics`."""
    chosen = pd.concat([values[values["metric"] == metric] for metric in metrics])
    return show(chosen, keys, lambda row: {heading(row["metric"]): estimate_cell(row)})


def means_by_metric(
    results: Results, values: pd.DataFrame, keys: Sequence[str], metrics: Sequence[str]
) -> tuple[str, pd.DataFrame]:
    """The papers' form of `by_metric`, after its caption."""
    chosen = pd.concat([values[values["metric"] == metric] for metric in metrics]).dropna(subset="mean")
    count = len(results.cases.folds)
    over = (
        f"{count} models, all tested on the same patients" if results.cases.shared_test_set else f"{count} outer folds"
    )
    shown = show(chosen, keys, lambda row: {heading(row["metric"]): mean_and_sd(row["mean"], row["sd"])})
    return f"The plain mean ± SD over the {over}.", shown


def leading_rows(results: Results, values: pd.DataFrame) -> pd.DataFrame:
    """Those at the fraction of the leading arms; `at_fraction` says so in a caption."""
    return values[values["fraction"] == results.leading_arms[0].fraction]
