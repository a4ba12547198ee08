"""Who the patients were, by class."""

import numpy as np
import pandas as pd

from orchestrator.evaluation.cases import Results
from orchestrator.evaluation.tables.characteristics import EVERYONE
from orchestrator.evaluation.tables.groups import SMALLEST_GROUP
from orchestrator.progress import counted
from orchestrator.report.content import Section, Table
from orchestrator.report.tables.cells import Row


def characteristics(results: Results, values: pd.DataFrame) -> Table:
    lines: dict[tuple[str, str], list[str]] = {}
    for row in values.to_dict("records"):
        if row["column"]:
            lines.setdefault((row["column"], row["value"] or "median (quartiles)"), []).append(_cell(row))
        else:
            for unit in ("patients", "samples"):
                lines.setdefault((f"{row['value'].capitalize()}", unit), []).append(f"{row[unit]:,.0f}")
    header = ["Characteristic", "", "All", *results.cases.classes]
    cells = [[*names, *line, *[""] * len(header)][: len(header)] for names, line in lines.items()]
    whole = values[(values["column"] == "") & (values["class"] == EVERYONE)].set_index("value")
    caption = "Counts are of patients, with their share of the column."
    if values.query("column == '' and value == 'included'")["patients"].sum() > 2 * whole["patients"]["included"]:
        caption += " A patient with samples of several classes counts under each."
    caption += f" Nothing is shown of a value that fewer than {SMALLEST_GROUP} patients share."
    shown = pd.DataFrame(cells, columns=header, dtype=object)
    return Table(Section.DATA, "Patients' characteristics", caption, shown, finding=_flow(whole))


def _cell(row: Row) -> str:
    if row["value"]:
        return str(row["patients"]) + ("" if np.isnan(row["share"]) else f" ({row['share']:.0%})")
    if np.isnan(row["median"]):
        return "too few"
    return f"{row['median']:zg} ({row['quartile_1']:zg} to {row['quartile_3']:zg})"


def _flow(whole: pd.DataFrame) -> str:
    def size(row: str, unit: str) -> str:
        return counted(int(whole[f"{unit}s"][row]), unit)

    text = f"The analysis included {size('included', 'sample')} from {size('included', 'patient')}"
    if not whole["samples"].get("excluded"):
        return f"{text}."
    return f"{text}, after the exclusion of {size('excluded', 'sample')}, which removed {size('excluded', 'patient')}."
