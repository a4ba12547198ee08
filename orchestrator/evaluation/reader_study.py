"""Each model beside each human reader and each group of readers, on the cases that they read."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from orchestrator.evaluation.cases import Arm, Cases, Results
from orchestrator.evaluation.comparisons import holm
from orchestrator.evaluation.metrics import kappa
from orchestrator.evaluation.performance import at_fraction
from orchestrator.evaluation.resampling import Bootstrap, permutation_tests
from orchestrator.report.table import Row, Table, difference_cell, estimate_cell, heading, number, p_value, show

TESTED = ("accuracy", "balanced_accuracy")
PER_CLASS = ("recall", "specificity", "precision", "f1", "accuracy")


@dataclass(frozen=True, eq=False)
class Panel:
    """One reader, or a group's answers taken together: a row for each answer."""

    name: str
    kind: str  # reader or group
    group: str
    rows: np.ndarray  # in the results' cases
    cases: Cases
    answers: Arm


def panels(results: Results) -> list[Panel]:
    """Only answers on held-out samples count: with a single split, the others have no prediction to stand beside."""
    if results.answers is None:
        return []
    cases = results.cases.pooled
    read = results.answers.merge(cases.rows[["sample"]].reset_index(names="row"), on="sample")

    def panel(name: str, kind: str, own: pd.DataFrame) -> Panel:
        rows, one_hot = own["row"].to_numpy(), np.eye(len(cases.classes))[own["answer"]]
        return Panel(name, kind, own["group"].iloc[0], rows, cases.take(rows), Arm(name, 1.0, one_hot))

    found = [panel(name, "reader", own) for name, own in read.groupby("reader", sort=False)]
    if read["group"].nunique() > 1:
        found += [panel(name, "group", own) for name, own in read.groupby("group")]
    return [*found, panel("all readers", "group", read)] if len(found) > 1 else found


def reader_tables(results: Results) -> list[Table]:
    found = panels(results)
    if not found:
        return []
    values = pd.DataFrame([row for panel in found for row in _beside_the_models(results, panel)])
    family = values.groupby(["kind", "method", "metric", "class"])["p_permutation"]
    values["p_holm"] = family.transform(lambda p: holm(p.to_numpy()))

    def side(row: Row, who: str) -> str:
        return estimate_cell({"mean": row[who], "ci_low": row[f"{who}_ci_low"], "ci_high": row[f"{who}_ci_high"]})

    def tested_cells(row: Row) -> dict[str, str]:
        sides = {"Reader's accuracy": side(row, "human"), "Model's accuracy": side(row, "model")}
        tests = {"p": p_value(row["p_permutation"]), "Holm p": p_value(row["p_holm"])}
        return sides | {"Model minus reader": difference_cell(row)} | tests

    def class_cells(row: Row) -> dict[str, str]:
        return {heading(row["metric"]): f"{number(row['model'])}\n(readers {number(row['human'])})"}

    overall, by_class = values[values["class"] == ""], values[values["class"] != ""]
    caption = (
        "Each model's held-out answers (the largest raw probability) on the cases that the reader answered; a group "
        "pools its readers' answers. The 95% intervals resample patients and the paired test swaps them, so both are "
        "conditional on these readers and the fitted models. Finding no difference does not show equivalence."
    ) + at_fraction(results)
    accuracy = overall[overall["metric"] == "accuracy"]
    named = accuracy.assign(
        reader=accuracy["reader"].where(accuracy["kind"] == "reader", accuracy["reader"] + " (pooled)")
    )
    shown = show(named.sort_values("method", kind="stable"), ["method", "reader", "samples"], tested_cells)
    groups = by_class[by_class["kind"] == found[-1].kind].sort_values("method", kind="stable")
    detail = show(groups, ["method", "reader", "class"], class_cells)
    against_rest = "The model's value, with the readers' on the same cases. Each class is scored against the rest."
    return [
        Table(
            "readers", "Readers", "Model and readers", caption, overall.drop(columns="class"), shown, len(shown) > 15
        ),
        Table("readers_per_class", "Readers", "Model and readers, each class", against_rest, by_class, detail, True),
        _agreement(results, [panel for panel in found if panel.kind == "reader"]),
    ]


def _beside_the_models(results: Results, panel: Panel) -> Iterator[dict[str, Any]]:
    cases, resamples = panel.cases, results.settings.resamples
    models = [arm.take(panel.rows) for arm in results.leading_arms]
    bootstrap = Bootstrap(cases, resamples, results.seed)
    human, *estimated = bootstrap.estimate([panel.answers, *models], "none")
    tests = permutation_tests(cases, [(model, panel.answers) for model in models], resamples, results.seed, TESTED)
    overall = [*TESTED, "f1_weighted", *([] if cases.positive is None else ["sensitivity", "specificity"])]
    keys = {name: (name, "") for name in overall}
    keys |= {f"{name}/{c}": (name, label) for c, label in enumerate(cases.classes) for name in PER_CLASS}
    who: dict[str, Any] = {"reader": panel.name, "kind": panel.kind}
    who |= {"samples": cases.rows["sample"].nunique(), "patients": cases.patient_count}
    for model, estimates, test in zip(models, estimated, tests, strict=True):
        for key, (metric, label) in keys.items():
            row = {"method": model.method, "fraction": model.fraction, **who, "class": label, "metric": metric}
            for name, estimate in ("human", human[key]), ("model", estimates[key]):
                row |= {name: estimate.mean, f"{name}_ci_low": estimate.ci_low, f"{name}_ci_high": estimate.ci_high}
            yield row | bootstrap.difference(estimates[key], human[key]) | {"p_permutation": test.get(key, np.nan)}


def _agreement(results: Results, readers: list[Panel]) -> Table:
    voices = [(panel.name, pd.Series(panel.answers.chosen, panel.rows)) for panel in readers]
    models = [(f"{arm.method} (model)", pd.Series(arm.chosen)) for arm in results.leading_arms]
    rows, samples = [], results.cases.rows["sample"]
    for (a, first), (b, second) in [
        *((model, voice) for model in models for voice in voices),
        *combinations(voices, 2),
    ]:
        first, second = first.align(second, join="inner")
        if len(first):
            agreed = (first == second).mean(), kappa(first.to_numpy(), second.to_numpy(), len(results.cases.classes))
            rows.append((a, b, samples[first.index].nunique(), *agreed))
    values = pd.DataFrame(rows, columns=["rater_a", "rater_b", "samples", "agreement", "kappa"])
    shown = show(
        values.assign(rater=values["rater_a"]), ["rater"], lambda row: {f"With {row['rater_b']}": number(row["kappa"])}
    )
    return Table(
        "agreement", "Readers", "Agreement", "Cohen's kappa on the cases that both answered.", values, shown, True
    )
