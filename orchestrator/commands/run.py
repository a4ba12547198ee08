"""`run`: from a study to a run folder and its report."""

import importlib
from pathlib import Path

from orchestrator.commands.prepare import prepared_run
from orchestrator.execution.session import Session
from orchestrator.observer import Observer
from orchestrator.report.output import Report
from orchestrator.storage.feature_files import drop_unused
from orchestrator.study.schema import Study

REPORT_MODULES = ("orchestrator.evaluation.analysis", "orchestrator.report.compose")


def run_study(study: Study, out: Path, observer: Observer, workers: int | None, address: str | None) -> Report:
    """Run or resume. An incomplete study raises, and still gets a report, marked as such, of what it has."""
    session = Session(address, workers, study.resources)
    with session, prepared_run(study, out, observer, workers, session=session) as run:
        if session.started:  # now, as the workers' start leaves this process time, and the report has one core only
            for module in REPORT_MODULES:
                importlib.import_module(module)
        schedule = run.runner.fit(run.replayed, session, run.writer.save)
        if schedule.complete:
            drop_unused(out, {file for fit in schedule.fits.values() for file in fit.request.arrays.values()})
        from orchestrator.commands.report import report_run

        report = report_run(out.resolve())
        run.runner.require_complete(schedule)
        return report
