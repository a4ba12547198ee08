"""`run`: from a study to a run folder and its report."""

from pathlib import Path

from orchestrator.commands.prepare import prepared_run
from orchestrator.observer import Observer
from orchestrator.report.output import Report
from orchestrator.study.schema import Study


def run_study(study: Study, out: Path, observer: Observer, workers: int | None, address: str | None) -> Report:
    """Run or resume. An incomplete study raises, and still gets a report, marked as such, of what it has."""
    with prepared_run(study, out, observer, workers) as run:
        schedule = run.runner.fit(run.replayed, workers, address, run.writer.save)
        from orchestrator.commands.report import report_run

        report = report_run(out.resolve())
        run.runner.require_complete(schedule)
        return report
