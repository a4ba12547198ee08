"""`prepare`, which is also the first half of `run`: a run folder with its samples and folds, ready for training."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from data_prep.cohort.export import export_samples
from data_prep.cohort.prepared import INDEX_FILE, Cohort
from data_prep.owned_folder import OwnedFolder
from orchestrator.execution.runner import SearchRunner
from orchestrator.observer import Observer
from orchestrator.report.output import Output
from orchestrator.search.earlier_candidates import with_earlier_candidates
from orchestrator.search.run_writer import RunWriter, data_hash
from orchestrator.search.schedule import Schedule
from orchestrator.search.study_plan import StudyPlan
from orchestrator.storage.run_folder import RunFolder
from orchestrator.storage.run_state import Provenance, RunState
from orchestrator.storage.versioned_json import DamagedFile
from orchestrator.study.schema import Study


@dataclass(frozen=True)
class PreparedRun:
    cohort: Cohort
    runner: SearchRunner
    replayed: Schedule | None  # the searches, as far as earlier fits take them
    writer: RunWriter


def prepare_run(
    study: Study, out: Path, observer: Observer, workers: int | None = None, export: Path | None = None
) -> Cohort:
    with prepared_run(study, out, observer, workers) as run:
        if export:
            export_samples(run.cohort, OwnedFolder(export))
        return run.cohort


@contextmanager
def prepared_run(study: Study, out: Path, observer: Observer, workers: int | None) -> Iterator[PreparedRun]:
    """The folder is locked until the block ends."""
    plan, folder = StudyPlan.of(study), RunFolder(out)
    with folder.locked():
        earlier = _earlier_state(folder, observer)
        try:
            cohort = plan.prepare(folder.prepared, observer, workers)
            plan = plan.audited(cohort)
            plan.check_recipes(cohort)
            searches = plan.searches
            if earlier and earlier.data_hash == data_hash(cohort):
                searches = with_earlier_candidates(searches, study, folder.path, earlier)
            runner = SearchRunner(study, folder, cohort, searches, observer, Provenance.of(earlier))
            clear_report = Output(folder.path).clear
            writer = RunWriter(folder.path, plan, cohort, runner.study, runner.provenance, earlier, clear_report)
            replayed = runner.replay()
        except BaseException:
            # Where the samples have been replaced, the results beside them must not pass for theirs.
            whole = (folder.prepared / INDEX_FILE).exists()
            if earlier and not (whole and data_hash(Cohort.open(folder.prepared)) == earlier.data_hash):
                earlier.as_incomplete().write(folder.path)
            raise
        writer.save(replayed, None)
        for finding in writer.findings:
            observer.tell(f"Audit: {finding.summary} `nestfold check` gives the details.")
        yield PreparedRun(cohort, runner, replayed, writer)


def _earlier_state(folder: RunFolder, observer: Observer) -> RunState | None:
    try:
        return RunState.read(folder.path) if folder.has_state else None
    except DamagedFile as damage:
        observer.tell(f"{damage} It will be written again.")
        return None
