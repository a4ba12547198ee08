"""Each method against the baseline."""

import numpy as np
import pandas as pd

from orchestrator.evaluation.cases import Results
from orchestrator.evaluation.statistics.significance import ALPHA, POWER
from orchestrator.report.content import Section, Table
from orchestrator.report.tables.cells import Row, difference_cell, show
from orchestrator.report.wording import heading, number, p_value, percent


def comparisons(results: Results, values: pd.DataFrame) -> Table:
    ready = _ready(values)
    # At the leading fraction the papers' metrics are all shown; at the others, the study's own.
    at_top = ready["fraction"] == ready["fraction"].max()
    blocks = [ready[(ready["metric"] == m) & (at_top | (m == results.metric))] for m in results.main_metrics]
    ordered = pd.concat(block.sort_values("fraction", ascending=False, kind="stable") for block in blocks)
    shown = _verdicts(results, ordered, ["metric", "fraction", "method"])
    family = "the number of methods" if len(results.methods) > 2 else ""
    return Table(Section.RESULTS, "Against the baseline", _caption(results, family), shown)


def class_comparisons(results: Results, values: pd.DataFrame) -> Table:
    ready = _ready(values)
    shown = _verdicts(
        results, ready[ready["fraction"] == ready["fraction"].max()], ["fraction", "method", "class", "metric"]
    )
    caption = _caption(results, "the number of methods and classes")
    return Table(Section.CLASSES, "Against the baseline, each class", caption, shown, folded=True)


def paper_tests(results: Results, values: pd.DataFrame) -> Table:
    tests = {"p_permutation": "Permutation p"} | (
        {"p_uncorrected": "Paired t-test p"} if results.cases.retrained else {}
    )
    tested = values.dropna(subset=list(tests), how="all").rename(columns={"method_a": "method"})
    tested = tested[(tested["class"] == "") | (tested["fraction"] == tested["fraction"].max())]
    shown = show(
        tested.assign(metric=tested["metric"].map(heading), **{"class": tested["class"].replace("", "(all)")}),
        ["fraction", "method", "class", "metric"],
        lambda row: {title: "" if np.isnan(row[name]) else p_value(row[name]) for name, title in tests.items()},
    )
    fits = "models" if results.cases.shared_test_set else "folds"
    caption = (
        f"Each method against “{results.baseline}”, by tests that papers often use. They give no verdict here, and are "
        "not adjusted for their number. The permutation test swaps patients, and takes the fitted models as given."
    )
    if results.cases.retrained:
        caption += f" The paired t-test takes the {fits} as independent, which they are not."
    return Table(Section.RESULTS, "Conventional tests", caption, shown, folded=True)


def _ready(values: pd.DataFrame) -> pd.DataFrame:
    return values[values["difference"].notna()].rename(columns={"method_a": "method"})


def _caption(results: Results, family: str) -> str:
    caption = f"Each method minus the baseline “{results.baseline}”, on the same patients. "
    if not results.cases.retrained:
        return caption + (
            "Each was trained once, so there is no test. The 95% interval is for these fitted models only: training "
            "again could change their order."
        )
    caption += (
        "The 95% interval and p allow for other patients and for training again. “Detectable” is the true difference "
        f"that such a study finds {percent(POWER)} of the time."
    )
    return caption + (f" The verdict also allows for {family} (Holm)." if family else "")


def _verdicts(results: Results, values: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    def cells(row: Row) -> dict[str, str]:
        test = {"p": p_value(row["p"]), "Detectable": number(row["detectable"]), "Verdict": _verdict(row)}
        return {"Difference": difference_cell(row)} | (test if results.cases.retrained else {})

    return show(values.assign(metric=values["metric"].map(heading)), keys, cells)


def _verdict(row: Row) -> str:
    if row["p_holm"] < ALPHA:
        return "better" if row["difference"] > 0 else "worse"
    return "could be chance" + (" (Holm)" if row["p"] < ALPHA else "") if row["p"] >= 0 else "cannot be tested"
