"""`report`: a run folder's report, from its saved files."""

from pathlib import Path

from orchestrator.evaluation.inputs.run_results import run_results
from orchestrator.evaluation.inputs.saved_run import SavedRun
from orchestrator.report.output import Output, Report, fingerprint


def report_run(run: Path, *, images: bool | None = None) -> Report:
    """Write the report into the run folder. `images` overrides the study's `report.images`."""
    saved, output = SavedRun(run), Output(run)
    images = saved.study.report.images if images is None else images
    mark = fingerprint(saved.input_files, images)
    if report := output.saved(mark):
        return report
    # Here, so that an unchanged report needs neither SciPy nor matplotlib.
    from orchestrator.evaluation.analysis import analyse
    from orchestrator.report.compose import compose, files_of
    from orchestrator.report.text.account import run_account
    from orchestrator.report.text.caveats import run_notes

    results = run_results(saved)
    content = compose(analyse(results, saved), run_account(saved, results), run_notes(saved))
    return output.write(files_of(content, images=images), content.values, content.headline, mark)
