"""The settings that each outer fold chose, and whether they lie at the edge of their range."""

import re
from typing import Any

import numpy as np
import pandas as pd

from orchestrator.evaluation.scored import Scored, Tables
from orchestrator.hashing import digest
from orchestrator.storage.tables import SEARCH
from orchestrator.study.ranges import Range

EDGE = 0.1  # the share of a range, at each end, that counts as its edge
NAME_LISTS = ("columns", "of")  # settings that list names, in which a slash is no path: `PSA ng/ml`
PATH = re.compile(r"[/\\]|\.(py|pt|pth|bin|ckpt|safetensors|npy|npz|csv|json|nii|gz)\b", re.IGNORECASE)


def shareable(name: str, value: Any) -> int | float | str:
    """A setting as a number or as text. A path can name a person or a patient, so a short code stands for it."""
    if value is None or isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int | float):
        return value
    if name in NAME_LISTS and isinstance(value, list | tuple):
        return ", ".join(map(str, value)) or "none"
    return f"local file {digest(value)[:4]}" if name == "weights" or PATH.search(str(value)) else str(value)


def at_edge(value: Any, searched: Range) -> bool:
    kind, values = searched.kind, searched.values
    if kind == "choice":
        ordered = len(values) > 2 and all(type(each) in (int, float) for each in values)
        return ordered and value in (min(values), max(values))
    low, high, value = np.log([*values, value]) if kind == "log" else (*values, value)
    return bool(high > low and min(value - low, high - value) <= EDGE * (high - low))


def search_tables(scored: Scored) -> Tables:
    if scored.run is None:
        return {}
    run, results, scores = scored.run, scored.results, scored.scores
    rows, position = [], {fold: i for i, fold in enumerate(results.cases.folds)}
    for arm in results.arms:
        ranges, candidates = run.ranges(arm.method), run.candidates(arm.method, arm.fraction)
        for winner in candidates[candidates["chosen"]].itertuples():
            outer_score = scores[arm][results.metric].folds[position[winner.repeat, winner.outer]]
            for name, value in winner.settings.items():
                where = arm.method, arm.fraction, winner.repeat, winner.outer
                rows.append(
                    (*where, name, shareable(name, value), at_edge(value, ranges[name]), winner.score, outer_score)
                )
    if not rows:
        return {}
    columns = [*SEARCH, "setting", "value", "at_edge", "inner_score", "outer_score"]
    return {"chosen_settings": pd.DataFrame(rows, columns=columns, dtype=object).infer_objects()}
