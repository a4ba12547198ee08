"""A table in two forms, and how numbers and names are written in the form for people."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

METRIC_NAMES = {
    "auroc": "AUROC",
    "auprc": "AUPRC",
    "f1": "F1",
    "f1_weighted": "weighted F1",
    "f1_macro": "macro F1",
    "precision_macro": "macro precision",
    "brier": "Brier score",
}
UNDEFINED = "undefined"
Row = Mapping[str, Any]


@dataclass(frozen=True, eq=False)
class Table:
    name: str
    section: str
    title: str
    caption: str
    values: pd.DataFrame  # tidy, with numbers as numbers: for CSV, xlsx and Python
    shown: pd.DataFrame  # text, for HTML, Word, LaTeX and Markdown; a cell's second line is its interval
    folded: bool = False  # closed in the page until clicked

    @cached_property
    def lines(self) -> list[list[str]]:
        """The shown header, then each row."""
        return [list(map(printable, line)) for line in (self.shown.columns, *self.shown.to_numpy())]


def printable(text: object) -> str:
    """Without the control characters that XML forbids, and the overrides that would reverse the text around."""
    return re.sub("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]", " ", str(text))


def metric_name(metric: str) -> str:
    return METRIC_NAMES.get(metric, metric.replace("_", " "))


def heading(column: str) -> str:
    name = {"fraction": "labels used", "outer": "outer fold"}.get(column) or metric_name(column)
    return name[0].upper() + name[1:]


def number(value: float, sign: str = "") -> str:
    return UNDEFINED if np.isnan(value) else f"{value:{sign}z.3f}"


def span(low: float, high: float, sign: str = "") -> str:
    return UNDEFINED if np.isnan(low) else f"{number(low, sign)} to {number(high, sign)}"


def p_value(p: float) -> str:
    return UNDEFINED if np.isnan(p) else "<0.001" if p < 0.001 else f"{p:.3f}"


def percent(fraction: float) -> str:
    return f"{100 * fraction:g}%"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(items: Sequence[object]) -> str:
    *rest, last = map(str, items)
    return f"{', '.join(rest)} and {last}" if rest else last


def estimate_cell(row: Row) -> str:
    if row.get("folds_missing"):
        return "unfinished"
    if np.isnan(row["mean"]):
        return UNDEFINED
    sd = "" if np.isnan(row.get("sd", np.nan)) else f" ± {number(row['sd'])}"
    gaps = f"; undefined in {counted(row['folds_undefined'], 'fold')}" if row.get("folds_undefined") else ""
    return f"{number(row['mean'])}{sd}\n({span(row['ci_low'], row['ci_high'])}{gaps})"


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
