"""Each method's scores: overall and by fold."""

import pandas as pd

from orchestrator.evaluation.cases import ARM, Results
from orchestrator.report.content import Section, Table
from orchestrator.report.tables.cells import by_metric, means_by_metric, show
from orchestrator.report.wording import heading, number


def summary(results: Results, values: pd.DataFrame) -> Table:
    cases = results.cases
    ordered = values.sort_values("fraction", ascending=False, kind="stable")
    shown = by_metric(ordered, ARM[::-1], results.main_metrics)
    fits = "models on one test set" if cases.shared_test_set else "outer folds"
    over = f"over the {len(cases.folds)} {fits}" if cases.retrained else "on the test set"
    caption = f"Each score {over}, with its 95% interval."
    caption += " Intervals resample patients and are conditional on the fitted models."
    if cases.positive is None:
        caption += " AUROC and AUPRC are macro means of each class against the rest."
    else:
        caption += f" The positive class is “{cases.classes[cases.positive]}”."
    return Table(Section.RESULTS, "Performance on held-out patients", caption, shown)


def fold_means(results: Results, values: pd.DataFrame) -> Table:
    ordered = values.sort_values("fraction", ascending=False, kind="stable")
    caption, shown = means_by_metric(results, ordered, ARM[::-1], results.main_metrics)
    if not results.cases.shared_test_set:
        caption += " Here a small fold counts as much as a large one, and few positives in a fold raise its AUPRC."
    return Table(Section.RESULTS, "Mean and SD", caption, shown, folded=True)


def per_fold(results: Results, values: pd.DataFrame) -> Table:
    main = values[values["metric"].isin(results.main_metrics)]
    shown = show(main, [*ARM, "repeat", "outer"], lambda row: {heading(row["metric"]): number(row["value"])})
    caption = "Each finished outer fold on its own test patients."
    return Table(Section.RESULTS, "Each outer fold", caption, shown, folded=True)
