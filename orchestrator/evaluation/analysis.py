"""Every table that predictions alone can give, and the answer that they lead to."""

from dataclasses import dataclass, replace

import pandas as pd

from orchestrator.evaluation import performance
from orchestrator.evaluation.calibration import calibration_tables
from orchestrator.evaluation.cases import Results
from orchestrator.evaluation.comparisons import comparisons_table, label_efficiency_tables
from orchestrator.evaluation.reader_study import reader_tables
from orchestrator.evaluation.resampling import Bootstrap
from orchestrator.evaluation.subgroups import subgroups_table
from orchestrator.report.headline import headline, selection_notes
from orchestrator.report.table import Table, counted

FEW_PATIENTS = 20  # of a class; see the coverage table in docs/statistics.md


@dataclass(frozen=True)
class Analysis:
    scores: performance.Scores
    tables: list[Table]
    lead: list[str]  # the headline, then its caveats


def analyse(results: Results, plan: pd.DataFrame | None = None) -> Analysis:
    bootstrap = Bootstrap(results.cases, results.settings.resamples, results.seed)
    arms = [*results.arms, *results.inner_choice]
    scores = dict(zip(arms, bootstrap.estimate(arms, "every class"), strict=True))
    own = {arm: scores[arm] for arm in results.arms}
    comparisons = comparisons_table(results, bootstrap, scores)
    tables: list[Table | None] = [performance.summary_table(results, scores), comparisons]
    tables.append(performance.per_fold_table(results, scores))
    notes = [*results.notes, *selection_notes(results, scores), *_few_patients(results)]
    if results.leading_arms:
        subgroups, left_out = subgroups_table(results)
        readers = reader_tables(results)
        tables += label_efficiency_tables(results, bootstrap, scores)
        tables += [performance.per_class_table(results, own), performance.confusion_table(results)]
        tables += calibration_tables(results, bootstrap, scores)
        tables += [performance.per_patient_table(results), subgroups, *readers]
        notes += left_out
        if results.answers is not None and not readers:
            notes.append("The readers are not shown: none of them answered a held-out sample.")
    tables.append(performance.counts_table(results, plan))
    return Analysis(scores, list(filter(None, tables)), [headline(results, scores, comparisons.values), *notes])


def marked_unfinished(table: Table) -> Table:
    """Each table says so itself, since it may travel alone."""
    return replace(table, title=f"{table.title} (unfinished run)", values=table.values.assign(run="unfinished"))


def _few_patients(results: Results) -> list[str]:
    patients = results.cases.rows.groupby("label")["patient"].nunique().reindex(results.cases.classes, fill_value=0)
    return [
        f"The class “{name}” has only {counted(count, 'held-out patient')}, so its scores and intervals are rough."
        if count
        else f"No held-out sample is labelled “{name}”, so its scores and the means over classes are undefined."
        for name, count in patients.items()
        if count < FEW_PATIENTS
    ]
