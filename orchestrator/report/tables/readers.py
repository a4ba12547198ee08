"""The models beside the human readers."""

import pandas as pd

from orchestrator.evaluation.cases import Results
from orchestrator.report.content import Section, Table
from orchestrator.report.tables.cells import Row, difference_cell, estimate_cell, mean_and_sd, show
from orchestrator.report.wording import at_fraction, heading, number, p_value

READERS_AUROC = (
    "A reader's AUROC is the mean of sensitivity and specificity, so it understates them beside a model's curve."
)


def readers(results: Results, values: pd.DataFrame) -> Table:
    def side(row: Row, who: str) -> str:
        return estimate_cell({"estimate": row[who], "ci_low": row[f"{who}_ci_low"], "ci_high": row[f"{who}_ci_high"]})

    def cells(row: Row) -> dict[str, str]:
        if row["metric"] == "auroc":
            return {
                "Reader's AUROC": mean_and_sd(row["human_mean"], row["human_sd"]),
                "Model's AUROC": number(row["model"]),
            }
        sides = {"Reader's accuracy": side(row, "human"), "Model's accuracy": side(row, "model")}
        return sides | {"Model minus reader": difference_cell(row), "p": p_value(row["p"])}

    caption = (
        "Each model's held-out answers (the largest raw probability) on the cases that the reader answered. A group "
        "pools its readers' answers, and its interval and p allow for other such readers as well as other patients. "
        "All are conditional on the fitted models, and not adjusted for their number. Finding no difference does not "
        f"show equivalence. {READERS_AUROC}{at_fraction(results)}"
    )
    chosen = pd.concat([values[values["metric"] == metric] for metric in ("accuracy", "auroc")])
    named = chosen.assign(reader=chosen["reader"].where(chosen["kind"] == "reader", chosen["reader"] + " (pooled)"))
    shown = show(named.sort_values("method", kind="stable"), ["method", "reader", "samples"], cells)
    return Table(Section.READERS, "Model and readers", caption, shown, folded=len(shown) > 15)


def readers_per_class(results: Results, values: pd.DataFrame) -> Table:
    def cells(row: Row) -> dict[str, str]:
        model, human = mean_and_sd(row["model"], row["model_sd"]), mean_and_sd(row["human_mean"], row["human_sd"])
        return {heading(row["metric"]): f"{model}\n(readers {human})"}

    kind = "group" if (values["kind"] == "group").any() else "reader"
    groups = values[values["kind"] == kind].sort_values("method", kind="stable")
    spread = " ± the SD over the models" if results.cases.shared_test_set else ""
    caption = (
        f"The model's value{spread}, with the readers' mean ± SD on the same cases. Each class is scored against the "
        f"rest. {READERS_AUROC}"
    )
    shown = show(groups, ["method", "reader", "class"], cells)
    return Table(Section.READERS, "Model and readers, each class", caption, shown, folded=True)


def agreement(results: Results, values: pd.DataFrame) -> Table:
    shown = show(
        values.assign(rater=values["rater_a"]), ["rater"], lambda row: {f"With {row['rater_b']}": number(row["kappa"])}
    )
    return Table(Section.READERS, "Agreement", "Cohen's kappa on the cases that both answered.", shown, folded=True)
