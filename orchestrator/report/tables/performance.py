"""Each method's scores: overall and by fold."""

import pandas as pd

from orchestrator.evaluation.cases import ARM, Results
from orchestrator.report.content import Section, Table
from orchestrator.report.tables.cells import by_metric, show
from orchestrator.report.wording import heading, metric_name, number


def summary(results: Results, values: pd.DataFrame) -> Table:
    cases = results.cases
    ordered = values.sort_values("fraction", ascending=False, kind="stable")
    shown = by_metric(ordered, ARM[::-1], results.main_metrics)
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
    return Table(Section.RESULTS, "Performance on held-out patients", caption, shown)


def per_fold(results: Results, values: pd.DataFrame) -> Table:
    main = values[values["metric"].isin(results.main_metrics)]
    shown = show(main, [*ARM, "repeat", "outer"], lambda row: {heading(row["metric"]): number(row["value"])})
    caption = "Each finished outer fold on its own test patients."
    return Table(Section.RESULTS, "Each outer fold", caption, shown, folded=True)
