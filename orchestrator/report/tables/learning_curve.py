"""The fitted learning curves, and their two answers."""

import numpy as np
import pandas as pd

from orchestrator.evaluation.cases import ARM, Results
from orchestrator.report.content import Section, Table
from orchestrator.report.tables.cells import Row, show
from orchestrator.report.text.learning_curve import curve_answers, match_span, share_text
from orchestrator.report.wording import heading, metric_name, number, percent, span


def label_answers(results: Results, values: pd.DataFrame) -> Table:
    def cells(row: Row) -> dict[str, str]:
        name = metric_name(row["metric"])
        needed = f"{share_text(results, row['fraction_to_match'])}\n({match_span(results, row)})"
        gain = f"{number(row['gain'], '+')}\n({span(row['gain_ci_low'], row['gain_ci_high'])})"
        return {
            f"Labels to match, by {name}": "no baseline score" if np.isnan(row["margin"]) else needed,
            f"Gain in {name} from twice the labels": gain,
        }

    caption = (
        "Read from the fitted learning curves, with 95% intervals. A match is the share of the labels at which a "
        f"method's curve reaches that of the baseline “{results.baseline}” with {percent(results.fractions[-1])}; for "
        f"the baseline itself, comes within {results.settings.margin:g} of it. Beyond the largest fraction, the "
        "curves assume more patients of the same kind, and the same training. Where the fractions took equal steps, "
        "more labels with longer training may gain more."
    )
    title, finding = "Labels needed, and what more would buy", curve_answers(results, values)
    return Table(Section.LABEL_EFFICIENCY, title, caption, show(values, ["method"], cells), finding=finding)


def learning_curve(results: Results, values: pd.DataFrame) -> Table:
    def cell(row: Row) -> dict[str, str]:
        return {heading(row["metric"]): f"{number(row['fitted'])}\n({span(row['ci_low'], row['ci_high'])})"}

    caption = (
        "One rising inverse power law through each method's scores, with a 95% band for other patients and other "
        "trainings. Nothing was trained at 200%."
    )
    return Table(Section.LABEL_EFFICIENCY, "Fitted learning curves", caption, show(values, ARM, cell), folded=True)
