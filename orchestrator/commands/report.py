"""`report`: a run folder's report, from its saved files."""

from pathlib import Path

from data_prep.errors import InputError
from orchestrator.evaluation.inputs.run_results import run_results
from orchestrator.evaluation.inputs.saved_run import SavedRun
from orchestrator.report.output import Output, Report, fingerprint
from orchestrator.storage.history import keep_report
from orchestrator.storage.run_folder import RunFolder


def report_run(run: Path, *, images: bool | None = None, edits_allowed: bool = False) -> Report:
    """Write the report into the run folder. `images` overrides the study's `report.images`.

    With `edits_allowed`, for a caller that wants only the numbers, a file that the user has edited is no obstacle to
    a report that is otherwise up to date.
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
    from orchestrator.report.text.account import run_account
    from orchestrator.report.text.caveats import run_notes
    from orchestrator.study.descriptions import describe_built_in

    results = run_results(saved)
    account = run_account(saved, results, saved.state.descriptions or describe_built_in(saved.study.methods))
    content = compose(analyse(results, saved), account, [*run_notes(saved), *saved.missing])
    files = files_of(content, images=images)
    if saved.state.complete and output.is_revised_by(files):
        keep_report(folder, output.names)
    return output.write(files, content.values, content.headline, mark)
