"""The answer in a few sentences: which method won, by how much, and how sure that is."""

import numpy as np

from orchestrator.evaluation.analysis import Analysis
from orchestrator.evaluation.cases import Results, Unfinished
from orchestrator.evaluation.statistics.resampling import Estimate
from orchestrator.evaluation.statistics.significance import ALPHA
from orchestrator.evaluation.verdict import Margin
from orchestrator.progress import counted
from orchestrator.report.wording import metric_name, number, p_value, percent, span


def headline(analysis: Analysis) -> str:
    results, verdict = analysis.scored.results, analysis.verdict
    if verdict is None:
        assert results.unfinished
        return _unfinished(results.unfinished)
    best, metric, estimate, name = verdict.best, verdict.metric, verdict.estimate, metric_name(verdict.metric)
    labels = "" if best.fraction == 1 else f" with {percent(best.fraction)} of the labels"
    scope = f" on {counted(results.cases.patient_count, 'held-out patient')}{labels}"
    gaps = int(np.isnan(estimate.folds).sum())
    scope += f" (undefined in {gaps} of {len(estimate.folds)} folds)" if gaps else ""
    scope += "" if metric == results.metric else f" ({metric_name(results.metric)} is undefined, as a class is absent)"
    if len(results.leading_arms) == 1:
        return f"“{best.method}” reached {name} {with_interval(estimate)}{scope}."
    had = "shared" if verdict.tied else "had"
    lead = f"“{best.method}” {had} the highest {name}, {with_interval(estimate)},{scope}."
    return f"{lead} {_margin(results, verdict.margin)}" if verdict.margin else lead


def _unfinished(fits: Unfinished) -> str:
    lost = f", and {fits.broken} failed or diverged" if fits.broken else ""
    return (
        f"This run is unfinished: {fits.predicted} of {fits.planned} outer fits have predictions{lost}. "
        "No method is declared the best until all have finished."
    )


def with_interval(estimate: Estimate) -> str:
    return f"{number(estimate.value)} (95% CI {span(estimate.ci_low, estimate.ci_high)})"


def _margin(results: Results, margin: Margin) -> str:
    rival = (
        f"the baseline “{margin.rival}”" if margin.rival == results.baseline else f"the next best, “{margin.rival}”,"
    )
    gap = f"Its lead over {rival} is {number(margin.difference)}"
    interval = [] if np.isnan(margin.ci_low) else [f"95% CI {span(margin.ci_low, margin.ci_high)}"]
    if not results.cases.retrained:
        return (
            f"{gap}{''.join(f' ({each})' for each in interval)}, for these fitted models only: each was trained once, "
            "so nothing shows that the order would survive retraining."
        )
    if np.isnan(margin.p):
        return f"{gap}, which these folds cannot test."
    gap += f" ({'; '.join([*interval, _p(margin.p)])})"
    several = f"Holm's adjustment for {len(results.methods) - 1} comparisons"
    if margin.significant:
        return f"{gap}, more than chance readily explains{f', even after {several}' * (len(results.methods) > 2)}."
    reach = f" A study like this finds a true difference of {number(margin.detectable)} four times in five."
    return f"{gap}, which could be chance{f' after {several}' if margin.p < ALPHA else ''}.{reach if interval else ''}"


def _p(p: float) -> str:
    return f"p {p_value(p).replace('<', '< ')}" if p < 0.001 else f"p = {p_value(p)}"
