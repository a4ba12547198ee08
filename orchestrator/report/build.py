"""The three ways to a report: a run folder, a predictions file, and a saved model's predictions on new data."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from data_prep.errors import InputError
from orchestrator.evaluation.cases import Arm, Cases, Results
from orchestrator.evaluation.decision import apply_decision
from orchestrator.evaluation.predictions_file import ONE_ROW_NOTE, read_predictions
from orchestrator.evaluation.readers import read_answers
from orchestrator.evaluation.saved_run import SavedRun
from orchestrator.hashing import file_digest
from orchestrator.report.account import run_account, scored_account
from orchestrator.report.output import PAGE, Output, Report, fingerprint
from orchestrator.study.report_settings import ReportSettings

__all__ = ["Report", "report_run", "score_external", "score_file"]


def report_run(run: Path, *, images: bool | None = None) -> Report:
    """Write the report into the run folder. `images` overrides the study's `report.images`."""
    saved, output = SavedRun(run), Output(run)
    images = saved.settings.images if images is None else images
    mark = fingerprint(saved.input_files, images)
    if report := output.saved(mark):
        return report
    from orchestrator.report.compose import compose  # here, so that an unchanged report needs no matplotlib

    results = saved.results()
    notes = [saved.study["note"]] if saved.study.get("note") else []
    if saved.study["data"].get("one_row_per_patient") and not saved.cases.rows.duplicated(["repeat", "patient"]).any():
        notes.append(ONE_ROW_NOTE)
    notes += [f"Data audit: {finding['summary']}" for finding in saved.state["audit"]]
    composed = compose(replace(results, notes=notes), run_account(saved, results), saved, images=images)
    return output.write(composed.files, composed.tables, composed.headline, mark)


def score_file(
    predictions: Path,
    out: Path,
    *,
    positive: str | None = None,
    baseline: str | None = None,
    readers: Path | None = None,
    subgroups: Sequence[str] = (),
    one_row_per_patient: bool = False,
    resamples: int = ReportSettings().resamples,
    margin: float = ReportSettings().margin,
) -> Report:
    """Report on predictions made anywhere."""
    settings = ReportSettings(resamples=resamples, margin=margin, subgroups=list(subgroups))
    output = _users_folder(out)
    results = read_predictions(predictions, positive, baseline, settings, one_row_per_patient)
    return _score(results, readers, output, file_digest(predictions))


def score_external(
    predictions: pd.DataFrame,
    out: Path,
    *,
    method: str,
    classes: list[str],
    positive: str | None,
    decision: dict[str, Any] | None,
    notes: Sequence[str],
    subgroups: Sequence[str] = (),
    readers: Path | None = None,
) -> Report:
    """Validate one saved model on labelled data, with its saved threshold and calibration."""
    if unknown := sorted(set(predictions["label"]) - set(classes)):
        raise InputError(f"The labels {unknown[:20]} are not among the model's classes, {classes}.")
    rows = predictions.assign(repeat=0, outer=0)
    cases = Cases.in_order(rows, classes, positive)
    arm = Arm(method, 1.0, cases.align(rows))
    if not arm.complete:
        raise InputError("The model gave no finite probabilities for some samples, so it cannot be scored.")
    if decision:
        thresholds = () if positive is None else (decision["threshold"],)
        decided = Arm(method, 1.0, *apply_decision(decision, arm.probabilities, cases.positive), thresholds=thresholds)
        arm = replace(arm, decided=decided)
    samples = predictions.drop(columns=[f"p_{name}" for name in classes]).set_index("sample")
    results = Results(cases, [arm], method, samples, ReportSettings(subgroups=list(subgroups)), notes=list(notes))
    return _score(results, readers, _users_folder(out), None)


def _users_folder(out: Path) -> Output:
    if (out / "run.json").exists():
        raise InputError(f"{out} is a run folder, and its own report would be replaced. Choose another --out.")
    output = Output(out)
    output.refuse_to_overwrite([PAGE])
    return output


def _score(results: Results, readers: Path | None, output: Output, file_hash: str | None) -> Report:
    from orchestrator.report.compose import compose

    if readers:
        results = replace(results, answers=read_answers(readers, results.cases.rows, results.cases.classes))
    composed = compose(results, scored_account(results, file_hash))
    output.refuse_to_overwrite(composed.files)
    return output.write(composed.files, composed.tables, composed.headline, None)
