"""Each method against the baseline."""

import pandas as pd

from orchestrator.evaluation.cases import Results
from orchestrator.report.content import Section, Table
from orchestrator.report.tables.cells import Row, difference_cell, show
from orchestrator.report.wording import heading, p_value


def comparisons(results: Results, values: pd.DataFrame) -> Table:
    tested = {"p_permutation": "Permutation p"}
    caption = f"Each method minus the baseline “{results.baseline}”, on the same patients. "
    if results.test_to_train is None:
        caption += (
            "One test set allows no fold-based test. The 95% interval and the permutation test are conditional on the "
            "fitted models, and not adjusted for the number of comparisons: training again could change the order."
        )
    else:
        tested = {"p": "p", "p_holm": "Holm p", **tested, "p_uncorrected": "Uncorrected t-test p"}
        caption += (
            "The 95% interval and p come from the corrected t-test, which allows for retraining. Holm p adjusts p for "
            "the number of methods, and gives the verdict. The permutation test is conditional on the fitted models "
            "and the uncorrected t-test ignores that training sets overlap, so both can call chance a difference."
        )

    def cells(row: Row) -> dict[str, str]:
        return {"Difference": difference_cell(row)} | {title: p_value(row[name]) for name, title in tested.items()}

    ready = values[values["difference"].notna()].rename(columns={"method_a": "method"})
    # At the leading fraction the papers' metrics are all shown; at the others, the study's own.
    at_top = ready["fraction"] == ready["fraction"].max()
    blocks = [ready[(ready["metric"] == m) & (at_top | (m == results.metric))] for m in results.main_metrics]
    ordered = pd.concat(block.sort_values("fraction", ascending=False, kind="stable") for block in blocks)
    shown = show(ordered.assign(metric=ordered["metric"].map(heading)), ["metric", "fraction", "method"], cells)
    return Table(Section.RESULTS, "Against the baseline", caption, shown)
