"""The models beside the human readers."""

import pandas as pd

from orchestrator.evaluation.cases import Results
from orchestrator.report.content import Section, Table
from orchestrator.report.tables.cells import Row, difference_cell, estimate_cell, show
from orchestrator.report.wording import at_fraction, heading, number, p_value


def readers(results: Results, values: pd.DataFrame) -> Table:
    def side(row: Row, who: str) -> str:
        return estimate_cell({"estimate": row[who], "ci_low": row[f"{who}_ci_low"], "ci_high": row[f"{who}_ci_high"]})

    def tested_cells(row: Row) -> dict[str, str]:
        sides = {"Reader's accuracy": side(row, "human"), "Model's accuracy": side(row, "model")}
        tests = {"p": p_value(row["p_permutation"]), "Holm p": p_value(row["p_holm"])}
        return sides | {"Model minus reader": difference_cell(row)} | tests

    caption = (
        "Each model's held-out answers (the largest raw probability) on the cases that the reader answered; a group "
        "pools its readers' answers. The 95% intervals resample patients and the paired test swaps them, so both are "
        "conditional on these readers and the fitted models. Finding no difference does not show equivalence."
    ) + at_fraction(results)
    accuracy = values[values["metric"] == "accuracy"]
    named = accuracy.assign(
        reader=accuracy["reader"].where(accuracy["kind"] == "reader", accuracy["reader"] + " (pooled)")
    )
    shown = show(named.sort_values("method", kind="stable"), ["method", "reader", "samples"], tested_cells)
    return Table(Section.READERS, "Model and readers", caption, shown, folded=len(shown) > 15)


def readers_per_class(results: Results, values: pd.DataFrame) -> Table:
    def class_cells(row: Row) -> dict[str, str]:
        return {heading(row["metric"]): f"{number(row['model'])}\n(readers {number(row['human'])})"}

    kind = "group" if (values["kind"] == "group").any() else "reader"
    groups = values[values["kind"] == kind].sort_values("method", kind="stable")
    detail = show(groups, ["method", "reader", "class"], class_cells)
    against_rest = "The model's value, with the readers' on the same cases. Each class is scored against the rest."
    return Table(Section.READERS, "Model and readers, each class", against_rest, detail, folded=True)


def agreement(results: Results, values: pd.DataFrame) -> Table:
    shown = show(
        values.assign(rater=values["rater_a"]), ["rater"], lambda row: {f"With {row['rater_b']}": number(row["kappa"])}
    )
    return Table(Section.READERS, "Agreement", "Cohen's kappa on the cases that both answered.", shown, folded=True)
