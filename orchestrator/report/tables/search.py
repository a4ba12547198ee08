"""The settings that each outer fold chose."""

from typing import Any

import pandas as pd

from orchestrator.evaluation.cases import Results
from orchestrator.report.content import Section, Table
from orchestrator.report.tables.cells import Row, show
from orchestrator.report.wording import metric_name, number, setting_text
from orchestrator.storage.tables import SEARCH


def chosen_settings(results: Results, values: pd.DataFrame) -> Table:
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
    return Table(Section.TRAINING, "Chosen settings", caption, shown, folded=len(shown) > 10)
