"""`score`, and `predict` with labels: a report on predictions that have no run folder."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from data_prep.errors import InputError
from data_prep.hashing import file_digest
from orchestrator.evaluation.analysis import analyse
from orchestrator.evaluation.cases import Results
from orchestrator.evaluation.inputs.external import external_results
from orchestrator.evaluation.inputs.predictions_file import read_predictions
from orchestrator.evaluation.inputs.readers_file import read_answers
from orchestrator.report.output import Output, Report
from orchestrator.report.text.account import scored_account
from orchestrator.report.text.caveats import file_notes
from orchestrator.storage.decision import Decision
from orchestrator.study.report_settings import ReportSettings


def asked_for(subgroups: Sequence[str], prevalence: float | None) -> ReportSettings:
    if prevalence is not None and not 0 < prevalence < 1:
        raise InputError(f"--prevalence must lie between 0 and 1, such as 0.05 for 5%; found {prevalence}.")
    return ReportSettings(subgroups=list(subgroups), prevalence=prevalence)


def score_file(
    predictions: Path,
    out: Path,
    *,
    positive: str | None = None,
    baseline: str | None = None,
    readers: Path | None = None,
    subgroups: Sequence[str] = (),
    one_row_per_patient: bool = False,
    prevalence: float | None = None,
    per_patient: str | None = None,
    resamples: int = ReportSettings().resamples,
    margin: float = ReportSettings().margin,
) -> Report:
    """Report on predictions made anywhere."""
    if per_patient not in (None, "mean", "max"):
        raise InputError(f"--per-patient must be mean or max; found {per_patient!r}.")
    others = {"resamples": resamples, "margin": margin, "per_patient": per_patient}
    settings = asked_for(subgroups, prevalence).model_copy(update=others)
    output = Output.outside_a_run(out, [predictions, *filter(None, [readers])])
    file = read_predictions(predictions, positive, baseline, settings, one_row_per_patient)
    results = file.results
    if readers:
        results = replace(results, answers=read_answers(readers, results.cases.rows, results.cases.classes))
    return _write(results, file_notes(file), output, file_digest(predictions))


def score_external(
    predictions: pd.DataFrame,
    out: Path,
    *,
    method: str,
    classes: list[str],
    positive: str | None,
    decision: Decision | None,
    notes: Sequence[str],
    settings: ReportSettings | None = None,
    answers: pd.DataFrame | None = None,
) -> Report:
    """Validate one saved model on labelled data, with its saved threshold and calibration."""
    results = external_results(predictions, method, classes, positive, decision, settings or ReportSettings())
    return _write(replace(results, answers=answers), notes, Output.outside_a_run(out), None)


def _write(results: Results, notes: Sequence[str], output: Output, file_hash: str | None) -> Report:
    from orchestrator.report.compose import compose, files_of  # here, so that a bad file is refused without matplotlib

    content = compose(analyse(results), scored_account(results, file_hash), notes)
    files = files_of(content)
    return output.write(files, content.values, content.headline, None)
