"""`report`: a run folder's report, from its saved files."""

from pathlib import Path

import pandas as pd

from data_prep.errors import InputError
from data_prep.owned_folder import Obstructed
from orchestrator.evaluation.inputs.run_results import run_results
from orchestrator.evaluation.inputs.saved_run import SavedRun
from orchestrator.report.output import Output, Report, fingerprint
from orchestrator.storage.history import keep_report
from orchestrator.storage.run_folder import RunFolder


def report_run(run: Path, *, images: bool | None = None, edits_allowed: bool = False) -> Report:
    """Write the report into the run folder. `images` overrides the study's `report.images`.

    With `edits_allowed`, a report that is up to date is returned even if the user has edited one of its files.
    """
    saved, folder, output = SavedRun(run), RunFolder(run), Output(run, private=True)
    if folder.is_earlier_version:
        if report := output.saved(None, edits_allowed=True):
            return report
        raise InputError(f"{run} is an earlier version of a study, and had no report when it was replaced.")
    images = saved.study.report.images if images is None else images
    mark = fingerprint(saved.input_files, images)
    if report := output.saved(mark, edits_allowed=edits_allowed):
        return report
    output.claim()
    folder.adopt()
    # Here, so that an unchanged report needs neither SciPy nor matplotlib.
    from orchestrator.evaluation.analysis import analyse
    from orchestrator.report.compose import compose, files_of
    from orchestrator.report.review import write_review
    from orchestrator.report.text.account import run_account
    from orchestrator.report.text.caveats import run_notes
    from orchestrator.study.descriptions import describe_built_in

    results = run_results(saved)
    account = run_account(saved, results, saved.state.descriptions or describe_built_in(saved.study.methods))
    content = compose(analyse(results, saved), account, [*run_notes(saved), *saved.missing])
    files = files_of(content, images=images)
    if saved.state.complete and output.is_revised_by(files):
        keep_report(folder, output.names)
    if saved.cohort:
        write_review(folder.files, saved.cohort, results)
    return output.write(files, content.values, content.headline, mark)


def report_tables(run: Path) -> dict[str, pd.DataFrame]:
    """The report's numbers. Where the user has edited one of its files, they are computed and not written."""
    try:
        return report_run(run, edits_allowed=True).tables
    except Obstructed:
        from orchestrator.evaluation.analysis import analyse

        saved = SavedRun(run)
        return analyse(run_results(saved), saved).tables
