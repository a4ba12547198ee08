"""Paired comparisons: each method against the baseline, and each label fraction against the baseline's full labels."""

from itertools import takewhile
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtr, stdtrit

from orchestrator.evaluation.cases import Arm, Results
from orchestrator.evaluation.metrics import COMPARED
from orchestrator.evaluation.performance import Scores, main_metrics
from orchestrator.evaluation.resampling import Bootstrap, Estimate, defined_mean, permutation_tests
from orchestrator.report.table import Row, Table, difference_cell, heading, metric_name, number, p_value, percent, show

NO_TEST = {"ci_low": np.nan, "ci_high": np.nan, "p": np.nan}


def corrected_t_test(differences: np.ndarray, test_to_train: float) -> dict[str, float]:
    """Nadeau and Bengio's test of the folds' differences; with a ratio of 0, the plain paired t-test."""
    defined = differences[~np.isnan(differences)]
    if len(defined) < 2:
        return NO_TEST
    mean, freedom = defined.mean(), len(defined) - 1
    error = defined.std(ddof=1) * np.sqrt(1 / len(defined) + test_to_train)
    if error < 1e-12:  # folds that agree exactly, as coarse scores can, say nothing about the spread
        return NO_TEST | {"p": 1.0 if abs(mean) < 1e-12 else np.nan}
    reach = stdtrit(freedom, 0.975) * error
    return {"ci_low": mean - reach, "ci_high": mean + reach, "p": 2 * stdtr(freedom, -abs(mean) / error)}


def holm(p: np.ndarray) -> np.ndarray:
    """A missing p still counts in the family, so an unfinished study is adjusted no less than the finished one."""
    order = np.argsort(p)
    adjusted = np.empty(len(p))
    adjusted[order] = np.minimum(np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1)), 1)
    return adjusted


def paired(results: Results, bootstrap: Bootstrap, first: Estimate, second: Estimate) -> dict[str, float]:
    """First minus second. Without folds to test on, the interval is the paired bootstrap's and there is no p."""
    if first.draws is None or second.draws is None:
        return {"difference": np.nan, **NO_TEST, "p_uncorrected": np.nan}
    if results.test_to_train is None:
        return bootstrap.difference(first, second) | {"p": np.nan, "p_uncorrected": np.nan}
    # Repeats that test the very same patients are one fold's worth of evidence.
    folds = results.cases.distinct_folds
    distinct = np.bincount(folds, first.folds - second.folds) / np.bincount(folds)
    mean, plain = defined_mean(distinct), corrected_t_test(distinct, 0)["p"]
    return {"difference": mean, **corrected_t_test(distinct, results.test_to_train), "p_uncorrected": plain}


def comparisons_table(results: Results, bootstrap: Bootstrap, scores: Scores) -> Table:
    pairs = [
        (arm, baseline)
        for arm in results.arms
        if (baseline := results.arm(results.baseline, arm.fraction)) and baseline is not arm
    ]
    finished = [pair for pair in pairs if pair[0].complete and pair[1].complete]
    tests = permutation_tests(results.cases, finished, results.settings.resamples, results.seed)
    permuted = dict(zip(finished, tests, strict=True))
    columns = ["method_a", "method_b", "fraction", "metric", "difference", "ci_low", "ci_high", "p", "p_holm"]
    values = pd.DataFrame(
        [
            {"method_a": a.method, "method_b": b.method, "fraction": a.fraction, "metric": metric}
            | paired(results, bootstrap, scores[a][metric], scores[b][metric])
            | {"p_permutation": permuted[a, b][metric] if (a, b) in permuted else np.nan}
            for a, b in pairs
            for metric in COMPARED
        ],
        columns=[*columns, "p_permutation", "p_uncorrected"],
    )
    if pairs:
        values["p_holm"] = values.groupby(["fraction", "metric"])["p"].transform(lambda p: holm(p.to_numpy()))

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
    blocks = [ready[(ready["metric"] == m) & (at_top | (m == results.metric))] for m in main_metrics(results)]
    ordered = pd.concat(block.sort_values("fraction", ascending=False, kind="stable") for block in blocks)
    shown = show(ordered.assign(metric=ordered["metric"].map(heading)), ["metric", "fraction", "method"], cells)
    return Table("comparisons", "Results", "Against the baseline", caption, values, shown)


def efficiency_metrics(results: Results) -> list[str]:
    return list(dict.fromkeys([results.metric, "auprc"]))


def label_efficiency_tables(results: Results, bootstrap: Bootstrap, scores: Scores) -> list[Table]:
    reference = results.arm(results.baseline, results.fractions[-1])
    if len(results.fractions) < 2 or reference is None or not reference.complete:
        return []
    margin = results.settings.margin

    def against_reference(arm: Arm, metric: str) -> dict[str, Any]:
        test = paired(results, bootstrap, scores[arm][metric], scores[reference][metric])
        return (
            {"method": arm.method, "fraction": arm.fraction, "metric": metric, "mean": scores[arm][metric].mean}
            | {name: test[name] for name in ("difference", "ci_low", "ci_high")}
            | {"within_margin": bool(arm is reference or test["ci_low"] > -margin), "finished": arm.complete}
        )

    rows = [against_reference(arm, metric) for metric in efficiency_metrics(results) for arm in results.arms]
    values, needed = pd.DataFrame(rows), []
    for (metric, method), own in values.groupby(["metric", "method"], sort=False):
        # From the largest fraction down, stopping at the first miss: one lucky fraction cannot make the claim.
        passed = list(takewhile(lambda row: row.within_margin, own.sort_values("fraction")[::-1].itertuples()))
        finished = bool(own["finished"].all())
        needed.append((method, metric, margin, passed[-1].fraction if passed and finished else np.nan, finished))
    smallest = pd.DataFrame(needed, columns=["method", "metric", "margin", "smallest_fraction", "finished"])

    def needed_cell(row: Row) -> dict[str, str]:
        found = "not shown" if np.isnan(row["smallest_fraction"]) else percent(row["smallest_fraction"])
        if (row["method"], row["smallest_fraction"]) == (reference.method, reference.fraction):
            found += " (the reference)"
        return {f"By {metric_name(row['metric'])}": found if row["finished"] else "unfinished"}

    def gap_cells(row: Row) -> dict[str, str]:
        name = heading(row["metric"])
        if not row["finished"]:
            return {name: "unfinished", f"{name} difference": ""}
        is_reference = (row["method"], row["fraction"]) == (reference.method, reference.fraction)
        return {name: number(row["mean"]), f"{name} difference": "reference" if is_reference else difference_cell(row)}

    target = f"the baseline “{reference.method}” with {percent(reference.fraction)} of the labels"
    basis = "conditional on the fitted models" if results.test_to_train is None else "from the corrected t-test"
    claim = (
        f"The smallest share of the labels at which a method, there and at every larger share, is within {margin:g} of "
        f"{target}: the paired 95% interval ({basis}) lies wholly above -{margin:g}. “Not shown” means that the "
        "interval allows a larger loss, not that the method is worse. Not adjusted for the number of methods."
    )
    section, gaps = "Label efficiency", show(values, ["method", "fraction"], gap_cells)
    return [
        Table("labels_needed", section, "Labels needed", claim, smallest, show(smallest, ["method"], needed_cell)),
        Table("label_efficiency", section, "Each fraction", f"Each score minus that of {target}.", values, gaps, True),
    ]
