"""A study's settings in words, and the table of those that each outer fold chose."""

import re
from typing import Any

import numpy as np
import pandas as pd

from orchestrator.evaluation.cases import Results
from orchestrator.evaluation.performance import Scores
from orchestrator.evaluation.saved_run import SEARCH, SavedRun
from orchestrator.hashing import digest
from orchestrator.report.table import Row, Table, metric_name, number, show

Range = tuple[str, list[Any]]
EDGE = 0.1  # the share of a range, at each end, that counts as its edge
PATH = re.compile(r"[/\\]|\.(py|pt|pth|bin|ckpt|safetensors|npy|npz|csv|json|nii|gz)\b", re.IGNORECASE)


def ranges_of(method: dict[str, Any]) -> dict[str, Range]:
    return {name: next(iter(value.items())) for name, value in method.items() if isinstance(value, dict)}


def setting_text(name: str, value: Any) -> str:
    """A value or a range. A path can name a person or a patient, so a short code stands for it."""
    if isinstance(value, dict):
        kind, values = next(iter(value.items()))
        texts = [setting_text(name, each) for each in values]
        if kind == "choice":
            return f"one of {', '.join(texts)}"
        return " to ".join(texts) + (", on a log scale" if kind == "log" else "")
    if value is None or isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return f"{value:.4g}"
    return f"local file {digest(value)[:4]}" if name == "weights" or PATH.search(str(value)) else str(value)


def at_edge(value: Any, searched: Range) -> bool:
    kind, values = searched
    if kind == "choice":
        ordered = len(values) > 2 and all(type(each) in (int, float) for each in values)
        return ordered and value in (min(values), max(values))
    low, high, value = np.log([*values, value]) if kind == "log" else (*values, value)
    return bool(high > low and min(value - low, high - value) <= EDGE * (high - low))


def chosen_settings_table(run: SavedRun, results: Results, scores: Scores) -> Table | None:
    rows, position = [], {fold: i for i, fold in enumerate(results.cases.folds)}
    for arm in results.arms:
        ranges, candidates = ranges_of(run.study["methods"][arm.method]), run.candidates(arm.method, arm.fraction)
        for winner in candidates[candidates["chosen"]].itertuples():
            outer_score = scores[arm][results.metric].folds[position[winner.repeat, winner.outer]]
            for name, value in winner.settings.items():
                kept = value if type(value) in (int, float) else setting_text(name, value)
                where = arm.method, arm.fraction, winner.repeat, winner.outer
                rows.append((*where, name, kept, at_edge(value, ranges[name]), winner.score, outer_score))
    if not rows:
        return None
    columns = [*SEARCH, "setting", "value", "at_edge", "inner_score", "outer_score"]
    values = pd.DataFrame(rows, columns=columns, dtype=object).infer_objects()
    metric, words = metric_name(results.metric), dict[tuple[Any, ...], list[str]]()

    def cells(row: Row) -> dict[str, str]:
        said = words.setdefault(tuple(row[key] for key in SEARCH), [])
        said.append(f"{row['setting']} {setting_text('', row['value'])}{' (edge)' if row['at_edge'] else ''}")
        inner, outer = number(row["inner_score"]), number(row["outer_score"])
        return {"Chosen settings": ", ".join(said), f"Inner {metric}": inner, f"Outer {metric}": outer}

    caption = (
        "The inner score is the best of many tries, so only the outer score estimates performance. “Edge” marks a "
        "value in the outer tenth of its range, or the extreme of three or more numbers: a wider range may do better."
    )
    shown = show(values, SEARCH, cells)
    return Table("chosen_settings", "Search and training", "Chosen settings", caption, values, shown, len(shown) > 10)
