"""How numbers, metrics and settings are written for people."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from orchestrator.evaluation.cases import Results
from orchestrator.evaluation.tables.search import shareable
from orchestrator.study.ranges import Range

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


def listed(items: Sequence[object]) -> str:
    *rest, last = map(str, items)
    return f"{', '.join(rest)} and {last}" if rest else last


def at_fraction(results: Results) -> str:
    """For the caption of whatever shows the leading arms alone."""
    return "" if results.fractions == [1.0] else f" With {percent(results.leading_arms[0].fraction)} of the labels."


def setting_text(name: str, value: Any) -> str:
    """A value or a range, with no path in it."""
    if isinstance(value, Range):
        texts = [setting_text(name, each) for each in value.values]
        if value.kind == "choice":
            return f"one of {', '.join(texts)}"
        return " to ".join(texts) + (", on a log scale" if value.kind == "log" else "")
    return f"{value:.4g}" if isinstance(value, float) else str(shareable(name, value))
