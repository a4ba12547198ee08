"""The answer in a few sentences: which method won, by how much, and how sure that is."""

import numpy as np

from orchestrator.evaluation.analysis import Analysis
from orchestrator.evaluation.cases import Results, Unfinished
from orchestrator.evaluation.statistics.resampling import Estimate
from orchestrator.evaluation.verdict import Margin
from orchestrator.report.wording import counted, metric_name, number, p_value, percent, span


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
    return f"{number(estimate.mean)} (95% CI {span(estimate.ci_low, estimate.ci_high)})"


def _margin(results: Results, margin: Margin) -> str:
    rival = (
        f"the baseline “{margin.rival}”" if margin.rival == results.baseline else f"the next best, “{margin.rival}”,"
    )
    gap = f"Its lead over {rival} is {number(margin.difference)}"
    interval = "" if np.isnan(margin.ci_low) else f"95% CI {span(margin.ci_low, margin.ci_high)}; "
    if results.test_to_train is None:
        return (
            f"{gap} ({interval}permutation {_p(margin.p_permutation)}), for these fitted models only: one test set "
            "cannot show that the order would survive retraining."
        )
    if np.isnan(margin.p_holm):
        return f"{gap}, which these folds cannot test."
    meaning = "more than chance readily explains" if margin.significant else "which could be chance"
    return f"{gap} ({interval}Holm-adjusted {_p(margin.p_holm)}), {meaning}."


def _p(p: float) -> str:
    return f"p {p_value(p).replace('<', '< ')}" if p < 0.001 else f"p = {p_value(p)}"
