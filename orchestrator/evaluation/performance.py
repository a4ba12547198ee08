"""The tables of each method's scores: overall, by fold, by class and by patient."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from orchestrator.evaluation.cases import Arm, Cases, Results
from orchestrator.evaluation.metrics import confusion_matrix
from orchestrator.evaluation.resampling import Bootstrap, Estimate, Estimates, defined_mean, fold_values
from orchestrator.report.table import Table, by_metric, heading, metric_name, number, percent, show

Scores = Mapping[Arm, Estimates]
ARM = ["method", "fraction"]
PER_CLASS = ("recall", "specificity", "precision", "f1", "auroc", "auprc", "accuracy")


def main_metrics(results: Results) -> list[str]:
    return list(dict.fromkeys([results.metric, "auroc", "auprc", "accuracy", "f1_weighted"]))


def at_fraction(results: Results) -> str:
    """For the caption of whatever shows the leading arms alone."""
    return "" if results.fractions == [1.0] else f" With {percent(results.leading_arms[0].fraction)} of the labels."


def estimate_rows(cases: Cases, arm: Arm, estimates: Mapping[str, Estimate], **keys: Any) -> Iterator[dict[str, Any]]:
    """A row for each metric that is not one class's own."""
    missing = sum(not np.isfinite(arm.probabilities[rows]).all() for rows in cases.folds.values())
    for metric, estimate in estimates.items():
        if "/" not in metric:
            yield {"method": arm.method, "fraction": arm.fraction, **keys, "metric": metric, **estimate.columns()} | {
                "folds": len(cases.folds),
                "folds_undefined": int(np.isnan(estimate.folds).sum()) - missing,
                "folds_missing": missing,
            }


def summary_table(results: Results, scores: Scores) -> Table:
    cases, rows = results.cases, []
    for arm, estimates in scores.items():
        pooled = fold_values(cases.pooled, arm, "overall")
        for row in estimate_rows(cases, arm, estimates):
            rows.append(row | {"pooled": defined_mean(pooled[row["metric"]]) if arm.complete else np.nan})
    values = pd.DataFrame(rows)
    ordered = values.sort_values("fraction", ascending=False, kind="stable")
    shown = by_metric(ordered, ARM[::-1], main_metrics(results))
    caption = "The score on the test set, with its 95% interval."
    if len(cases.folds) > 1:
        leading = ordered[ordered["metric"] == results.metric]
        pooled_cells = zip(leading["pooled"], leading["folds_missing"], strict=True)
        shown[f"Pooled {metric_name(results.metric)}"] = ["" if gap else number(value) for value, gap in pooled_cells]
        caption = (
            f"Mean ± SD over the {len(cases.folds)} outer folds, with the 95% interval of the mean. The pooled value "
            "scores all folds' predictions together, which can bias AUROC downward."
        )
    caption += " Intervals resample patients and are conditional on the fitted models."
    if cases.positive is None:
        caption += " AUROC and AUPRC are macro means of each class against the rest."
    else:
        caption += f" The positive class is “{cases.classes[cases.positive]}”."
    return Table("summary", "Results", "Performance on held-out patients", caption, values, shown)


def per_fold_table(results: Results, scores: Scores) -> Table:
    values = pd.DataFrame(
        [
            (arm.method, arm.fraction, repeat, outer, metric, estimate.folds[i])
            for arm, estimates in scores.items()
            for i, ((repeat, outer), rows) in enumerate(results.cases.folds.items())
            if np.isfinite(arm.probabilities[rows]).all()
            for metric, estimate in estimates.items()
            if "/" not in metric
        ],
        columns=[*ARM, "repeat", "outer", "metric", "value"],
    )
    main = values[values["metric"].isin(main_metrics(results))]
    shown = show(main, [*ARM, "repeat", "outer"], lambda row: {heading(row["metric"]): number(row["value"])})
    caption = "Each finished outer fold on its own test patients."
    return Table("per_fold", "Results", "Each outer fold", caption, values, shown, folded=True)


def per_class_table(results: Results, scores: Scores) -> Table:
    rows: list[dict[str, Any]] = []
    for arm, estimates in scores.items():
        for c, name in enumerate(results.cases.classes):
            own = {metric: estimates[f"{metric}/{c}"] for metric in PER_CLASS}
            rows += estimate_rows(results.cases, arm, own, **{"class": name})
    values = pd.DataFrame(rows)
    shown = by_metric(values[values["fraction"] == results.leading_arms[0].fraction], [*ARM, "class"], PER_CLASS)
    caption = "Each class against the rest. A sample is given the class with the largest raw probability."
    caption += at_fraction(results)
    return Table("per_class", "Classes and errors", "Each class", caption, values, shown, folded=len(shown) > 6)


def confusion_table(results: Results) -> Table:
    cases = results.cases
    values = pd.DataFrame(
        [
            (arm.method, arm.fraction, cases.classes[truth], cases.classes[said], count)
            for arm in results.arms
            if arm.complete
            for (truth, said), count in np.ndenumerate(confusion_matrix(cases.labels, arm.chosen, len(cases.classes)))
        ],
        columns=[*ARM, "label", "predicted", "count"],
    )
    leading = values[values["fraction"] == results.leading_arms[0].fraction]
    shown = show(leading, [*ARM, "label"], lambda row: {f"Predicted {row['predicted']}": str(row["count"])})
    caption = "Held-out predictions, summed over folds" + (" and repeats." if cases.repeats > 1 else ".")
    caption += at_fraction(results)
    return Table("confusion", "Classes and errors", "Confusion counts", caption, values, shown, folded=True)


def per_patient_table(results: Results) -> Table | None:
    """None where no patient has a second sample."""
    cases, positive = results.cases, results.cases.positive
    by_patient = cases.rows.groupby(["repeat", "outer", "patient"])
    if by_patient.size().max() == 1:
        return None
    if positive is not None and ("region" in results.samples or by_patient["label"].nunique().max() > 1):
        caption = "A patient is positive if any of their samples is, and is scored by their most positive sample."
        units = by_patient.ngroup().to_numpy()

        def top_rows(values: np.ndarray) -> np.ndarray:
            return pd.Series(values).groupby(units).idxmax().to_numpy()

        patients = cases.take(top_rows((cases.labels == positive).astype(int)))
        arms = [arm.take(top_rows(arm.probabilities[:, positive])) for arm in results.arms if arm.complete]
    else:
        caption = "A patient's samples of one label count as one case, scored by their mean probabilities."
        units = cases.rows.groupby(["repeat", "outer", "patient", "label"]).ngroup().to_numpy()
        patients = cases.take(np.unique(units, return_index=True)[1])
        arms = [
            patients.arm(arm.method, arm.fraction, pd.DataFrame(arm.probabilities).groupby(units).mean().to_numpy())
            for arm in results.arms
            if arm.complete
        ]
    estimated = Bootstrap(patients, results.settings.resamples, results.seed).estimate(arms)
    values = pd.DataFrame(
        [row for arm, each in zip(arms, estimated, strict=True) for row in estimate_rows(patients, arm, each)]
    )
    shown = by_metric(values[values["fraction"] == results.leading_arms[0].fraction], ARM, main_metrics(results))
    return Table("per_patient", "Patients and subgroups", "Per patient", caption + at_fraction(results), values, shown)


def counts_table(results: Results, plan: pd.DataFrame | None) -> Table:
    """`plan` is a run's folds.csv, which also tells who trained each fold."""
    cases, rows = results.cases, []
    for (repeat, outer), held_out in cases.folds.items():
        parts = [("test", 1.0, cases.rows.iloc[held_out])]
        if plan is not None:
            rest = plan[(plan["repeat"] == repeat) & (plan["outer"] != outer)]
            for part, own in rest.groupby("part") if "part" in rest else [("train", rest)]:
                parts += [(part, share, own[own["min_fraction"] <= share]) for share in reversed(results.fractions)]
        for part, fraction, members in parts:
            sizes = {"repeat": repeat, "outer": outer, "part": part, "fraction": fraction}
            sizes |= {"patients": members["patient"].nunique(), "samples": len(members)}
            for name in cases.classes:
                held = members["patient"].to_numpy()[members["label"].to_numpy() == name]
                rows.append(sizes | {"class": name, "class_patients": len(set(held)), "class_samples": len(held)})
    values = pd.DataFrame(rows)
    shown = show(
        values,
        ["repeat", "outer", "part", "fraction", "patients", "samples"],
        lambda row: {f"Class {row['class']}": f"{row['class_samples']} ({row['class_patients']})"},
    )
    caption = "Samples of each class, with their patients in brackets. A patient can hold more than one class."
    return Table("counts", "Data", "Patients and classes in each fold", caption, values, shown, len(shown) > 12)
