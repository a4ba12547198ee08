"""Each class against the rest, and the confusion counts."""

import pandas as pd

from orchestrator.evaluation.cases import ARM, Results
from orchestrator.evaluation.tables.classes import PER_CLASS
from orchestrator.report.content import Section, Table
from orchestrator.report.tables.cells import by_metric, leading_rows, means_by_metric, show
from orchestrator.report.wording import at_fraction


def per_class(results: Results, values: pd.DataFrame) -> Table:
    shown = by_metric(leading_rows(results, values), [*ARM, "class"], PER_CLASS)
    caption = "Each class against the rest. A sample is given the class with the largest raw probability."
    caption += at_fraction(results)
    return Table(Section.CLASSES, "Each class", caption, shown, folded=len(shown) > 6)


def class_fold_means(results: Results, values: pd.DataFrame) -> Table:
    caption, shown = means_by_metric(results, leading_rows(results, values), [*ARM, "class"], PER_CLASS)
    return Table(Section.CLASSES, "Each class, mean and SD", caption + at_fraction(results), shown, folded=True)


def confusion(results: Results, values: pd.DataFrame) -> Table:
    leading = leading_rows(results, values)
    shown = show(leading, [*ARM, "label"], lambda row: {f"Predicted {row['predicted']}": str(row["count"])})
    caption = "Held-out predictions, summed over folds" + (" and repeats." if results.cases.repeats > 1 else ".")
    caption += at_fraction(results)
    return Table(Section.CLASSES, "Confusion counts", caption, shown, folded=True)
