"""The answer in a few sentences: which method won, by how much, and how sure that is."""

import numpy as np
import pandas as pd

from orchestrator.evaluation.cases import Arm, Results
from orchestrator.evaluation.performance import Scores
from orchestrator.evaluation.resampling import Estimate
from orchestrator.report.table import counted, metric_name, number, p_value, percent, span

ALPHA = 0.05


def headline(results: Results, scores: Scores, comparisons: pd.DataFrame) -> str:
    if results.unfinished:
        return f"This run is unfinished: {results.unfinished}. No method is declared the best until all have finished."
    arms = results.leading_arms
    metric = results.metric if np.isfinite(scores[arms[0]][results.metric].mean) else "accuracy"
    best, *others = sorted(arms, key=lambda arm: (-round(scores[arm][metric].mean, 12), arm.method != results.baseline))
    estimate, name = scores[best][metric], metric_name(metric)
    labels = "" if best.fraction == 1 else f" with {percent(best.fraction)} of the labels"
    scope = f" on {counted(results.cases.patient_count, 'held-out patient')}{labels}"
    gaps = int(np.isnan(estimate.folds).sum())
    scope += f" (undefined in {gaps} of {len(estimate.folds)} folds)" if gaps else ""
    scope += "" if metric == results.metric else f" ({metric_name(results.metric)} is undefined, as a class is absent)"
    if not others:
        return f"“{best.method}” reached {name} {_with_interval(estimate)}{scope}."
    tied = abs(scores[others[0]][metric].mean - estimate.mean) < 1e-12
    lead = f"“{best.method}” {'shared' if tied else 'had'} the highest {name}, {_with_interval(estimate)},{scope}."
    rival = others[0] if best.method == results.baseline else best
    rows = comparisons[(comparisons["metric"] == metric) & (comparisons["fraction"] == best.fraction)]
    rows = rows[rows["method_a"] == rival.method]
    return f"{lead} {_verdict(results, best, rows.iloc[0])}" if len(rows) else lead


def _with_interval(estimate: Estimate) -> str:
    return f"{number(estimate.mean)} (95% CI {span(estimate.ci_low, estimate.ci_high)})"


def _verdict(results: Results, best: Arm, test: pd.Series) -> str:
    difference, low, high = test["difference"], test["ci_low"], test["ci_high"]
    other = f"the baseline “{results.baseline}”"
    if best.method == results.baseline:
        difference, low, high, other = -difference, -high, -low, f"the next best, “{test['method_a']}”"
    gap = f"Its lead over {other}{',' if best.method == results.baseline else ''} is {number(difference)}"
    interval = "" if np.isnan(low) else f"95% CI {span(low, high)}; "
    if results.test_to_train is None:
        return (
            f"{gap} ({interval}permutation {_p(test['p_permutation'])}), for these fitted models only: one test set "
            "cannot show that the order would survive retraining."
        )
    if np.isnan(test["p_holm"]):
        return f"{gap}, which these folds cannot test."
    meaning = "more than chance readily explains" if test["p_holm"] < ALPHA else "which could be chance"
    return f"{gap} ({interval}Holm-adjusted {_p(test['p_holm'])}), {meaning}."


def _p(p: float) -> str:
    return f"p {p_value(p).replace('<', '< ')}" if p < 0.001 else f"p = {p_value(p)}"


def selection_notes(results: Results, scores: Scores) -> list[str]:
    """What picking the best of several methods does to its score."""
    arms = results.leading_arms
    if results.unfinished or len(arms) < 2:
        return []
    warning = "The best of several methods, picked by its held-out score, tends to look better than it is."
    for choice in results.inner_choice:
        if choice.fraction == arms[0].fraction:
            fair = f"{metric_name(results.metric)} {_with_interval(scores[choice][results.metric])}"
            return [f"{warning} Choosing the method on inner folds instead, which is free of that bias, gives {fair}."]
    return [f"{warning} A choice on inner folds is unavailable, as not every method has inner predictions."]
