"""What a reader should know before trusting the headline."""

from data_prep.sampling.wording import mark_caveat
from orchestrator.evaluation.analysis import Analysis
from orchestrator.evaluation.cases import Cases
from orchestrator.evaluation.inputs.predictions_file import PredictionsFile
from orchestrator.evaluation.inputs.saved_run import SavedRun
from orchestrator.evaluation.inputs.subgroup_columns import check_subgroups
from orchestrator.evaluation.tables.groups import SMALLEST_GROUP
from orchestrator.evaluation.tables.subgroups import subgroup_columns
from orchestrator.evaluation.verdict import scarce_classes
from orchestrator.progress import counted
from orchestrator.report.text.headline import with_interval
from orchestrator.report.wording import metric_name

ONE_ROW_NOTE = (
    "There are no patient ids, so each sample counts as its own patient. If some share a patient, the scores may be "
    "optimistic and the intervals too narrow."
)


def caveats(analysis: Analysis) -> list[str]:
    """Those that the numbers themselves call for."""
    return [*_picking_the_best(analysis), *_few_patients(analysis.scored.results.cases), *_left_out(analysis)]


def run_notes(run: SavedRun) -> list[str]:
    notes = list(filter(None, [run.study.note, mark_caveat(run.state.preprocessing)]))
    if run.state.versions_seen > 1:
        notes.append(versions_note(run.state.versions_seen))
    if run.study.data.one_row_per_patient and not run.cases.rows.duplicated(["repeat", "patient"]).any():
        notes.append(ONE_ROW_NOTE)
    return notes + [f"Data audit: {finding.summary}" for finding in run.state.audit]


def versions_note(seen: int) -> str:
    if seen == 1:
        return "Outer scores were seen for 1 version of the study."
    return (
        f"Outer scores were seen for {seen} versions of the study, this one included, so the test folds may have "
        "guided its design, and the scores may be optimistic."
    )


def file_notes(file: PredictionsFile) -> list[str]:
    return ([] if file.has_patient_ids else [ONE_ROW_NOTE]) + [
        f"The {column} column holds names, which are numbered from 0 in alphabetical order."
        for column in file.renumbered
    ]


def _picking_the_best(analysis: Analysis) -> list[str]:
    results, verdict = analysis.scored.results, analysis.verdict
    if verdict is None or len(results.leading_arms) < 2:
        return []
    warning = "The best of several methods, picked by its held-out score, tends to look better than it is."
    if verdict.unbiased is None:
        return [f"{warning} A choice on inner folds is unavailable, as not every method has inner predictions."]
    fair = f"{metric_name(results.metric)} {with_interval(verdict.unbiased)}"
    return [f"{warning} Choosing the method on inner folds instead, which is free of that bias, gives {fair}."]


def _few_patients(cases: Cases) -> list[str]:
    return [
        f"The class “{name}” has only {counted(count, 'held-out patient')}, so its scores and intervals are rough."
        if count
        else f"No held-out sample is labelled “{name}”, so its scores and the means over classes are undefined."
        for name, count in scarce_classes(cases).items()
    ]


def _left_out(analysis: Analysis) -> list[str]:
    """What was asked for and is not shown."""
    results, tables = analysis.scored.results, analysis.tables
    if not results.leading_arms:
        return []
    shown = set(tables["subgroups"]["column"]) if "subgroups" in tables else set()
    notes = [
        f"No subgroups are shown for “{column}”: no value is shared by {SMALLEST_GROUP} patients."
        for column in subgroup_columns(results)
        if column not in shown
    ]
    notes += [
        f"“{column}” is not among the characteristics: its values are rare, or look like ids, dates or paths."
        for column in check_subgroups(results.settings.characteristics or [], list(results.samples.columns))
        if column not in set(tables["characteristics"]["column"])
    ]
    if results.cases.positive is None and (results.settings.target_sensitivity or results.settings.prevalence):
        notes.append("`target_sensitivity` and `prevalence` were not used: they need two classes.")
    if results.answers is not None and "readers" not in tables:
        notes.append("The readers are not shown: none of them answered a held-out sample.")
    return notes
