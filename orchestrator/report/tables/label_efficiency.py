"""Each label fraction against the baseline with all its labels."""

import numpy as np
import pandas as pd

from orchestrator.evaluation.cases import ARM, Results
from orchestrator.evaluation.tables.label_efficiency import reference_arm
from orchestrator.report.content import Section, Table
from orchestrator.report.tables.cells import Row, difference_cell, show
from orchestrator.report.wording import heading, metric_name, number, percent


def labels_needed(results: Results, values: pd.DataFrame) -> Table:
    margin = results.settings.margin

    def needed_cell(row: Row) -> dict[str, str]:
        found = "not shown" if np.isnan(row["smallest_fraction"]) else percent(row["smallest_fraction"])
        if results.arm(row["method"], row["smallest_fraction"]) is reference_arm(results):
            found += " (the reference)"
        return {f"By {metric_name(row['metric'])}": found if row["finished"] else "unfinished"}

    basis = "which allows for retraining" if results.cases.retrained else "conditional on the fitted models"
    claim = (
        f"The smallest share of the labels at which a method, there and at every larger share, is within {margin:g} of "
        f"{_reference(results)}: the paired 95% interval ({basis}) lies wholly above -{margin:g}. “Not shown” means "
        "that the interval allows a larger loss, not that the method is worse. Not adjusted for the number of methods."
    )
    shown = show(values, ["method"], needed_cell)
    return Table(Section.LABEL_EFFICIENCY, "Fractions that match, with no curve", claim, shown, folded=True)


def label_efficiency(results: Results, values: pd.DataFrame) -> Table:
    def gap_cells(row: Row) -> dict[str, str]:
        name = heading(row["metric"])
        if not row["finished"]:
            return {name: "unfinished", f"{name} difference": ""}
        is_reference = results.arm(row["method"], row["fraction"]) is reference_arm(results)
        return {
            name: number(row["estimate"]),
            f"{name} difference": "reference" if is_reference else difference_cell(row),
        }

    caption = f"Each score minus that of {_reference(results)}."
    return Table(Section.LABEL_EFFICIENCY, "Each fraction", caption, show(values, ARM, gap_cells), folded=True)


def _reference(results: Results) -> str:
    return f"the baseline “{results.baseline}” with {percent(results.fractions[-1])} of the labels"
