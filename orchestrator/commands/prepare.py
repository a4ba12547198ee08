"""`prepare`, which is also the first half of `run`: a run folder with its samples and folds, ready for training."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from data_prep.cohort.export import claim_export_folder, export_samples
from data_prep.cohort.prepare import claim_cohort_folder, input_files, prepare, put_in_place
from data_prep.cohort.prepared import Cohort
from data_prep.errors import InputError
from data_prep.owned_folder import WORKING_FOLDER
from orchestrator.execution.runner import SearchRunner
from orchestrator.execution.session import Session
from orchestrator.observer import Observer
from orchestrator.report.output import Output
from orchestrator.report.review import write_audit
from orchestrator.search.earlier_candidates import with_earlier_candidates
from orchestrator.search.fits import PUBLISHED
from orchestrator.search.run_writer import RunWriter, data_hash
from orchestrator.search.schedule import Schedule
from orchestrator.search.study_plan import StudyPlan
from orchestrator.storage.history import designs_seen, folds_hash, has_predictions, keep_version
from orchestrator.storage.input_copies import checked_copies, claim_copies, copy_input, named_files
from orchestrator.storage.run_folder import RunFolder
from orchestrator.storage.run_state import Provenance, RunState
from orchestrator.storage.tables import read_run_table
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
    with prepared_run(study, out, observer, workers, export) as run:
        return run.cohort


@contextmanager
def prepared_run(
    study: Study,
    out: Path,
    observer: Observer,
    workers: int | None,
    export: Path | None = None,
    session: Session | None = None,
) -> Iterator[PreparedRun]:
    """The folder is locked until the block ends. A study that is refused leaves the results that are there alone.

    The `session` is started while the scans are prepared, unless the folder's study is complete and may need none.
    """
    plan, named = StudyPlan.of(study), named_files(study)
    study = plan.study
    inputs = [*input_files(plan.manifest, study.data), *named.values()]
    folder = RunFolder(out, inputs)
    claim_run_folder(folder, inputs)
    claim_copies(study, folder.files)
    exports = export and claim_export_folder(export, plan.manifest, inputs, folder.path / WORKING_FOLDER / "exports")
    with folder.locked():
        earlier = _Earlier(folder, observer)
        if session and not (earlier.state and earlier.state.complete):
            done = earlier.state.fits_done if earlier.state else 0
            session.start_early(sum(search.fits for search in plan.searches) - done)
        apart = has_predictions(folder.path)
        cohort = prepare(
            plan.manifest, study.data, folder.prepared, workers=workers, progress=observer.preparing, apart=apart
        )
        plan = plan.audited(cohort)
        plan.check_recipes(cohort)
        searches = plan.searches
        if earlier.state and earlier.state.data_hash == data_hash(cohort, earlier.state.study):
            searches = with_earlier_candidates(searches, study, folder.path, earlier.state)
        provenance = Provenance.of(earlier.state)
        published = {name: copy for name, copy in provenance.input_files.items() if name.startswith(PUBLISHED)}
        provenance.input_files = checked_copies(folder.path, published)
        provenance.input_files |= {written: copy_input(file, folder.files) for written, file in named.items()}
        # The runner reads no pixel until it trains, and by then they are in place.
        runner = SearchRunner(study, folder, replace(cohort, folder=folder.prepared), searches, observer, provenance)
        replayed = runner.replay()
        if replayed and not published.keys() <= provenance.input_files.keys():
            runner.keep_weights()  # stored weights are not whole without them, and there may be nothing left to train
        writer = RunWriter(folder, plan, cohort, runner.study, provenance, earlier.seen)
        stands = earlier.make_way(writer.state(replayed), replayed, cohort)
        cohort = put_in_place(cohort, folder.prepared)
        writer.save(replayed, None, was_complete=stands)
        write_audit(folder.files, cohort, plan.audit.pairs)
        for finding in plan.audit.findings:
            observer.tell(f"Audit: {finding.summary} `nestfold check` gives the details.")
        if len(plan.audit.pairs):
            observer.tell(f"Look at the pairs side by side: {folder.path / 'review.html'}")
        if exports:
            export_samples(cohort, exports)
        yield PreparedRun(cohort, runner, replayed, writer)


def claim_run_folder(folder: RunFolder, inputs: list[Path]) -> None:
    """Refuse now what any later step of a run would."""
    folder.claim()
    claim_cohort_folder(folder.prepared, inputs)
    Output(folder.path, inputs=inputs).claim(alone=True)


class _Earlier:
    """What a locked run folder held when the command began."""

    def __init__(self, folder: RunFolder, observer: Observer) -> None:
        self._folder, self._tell = folder, observer.tell
        self._report = Output(folder.path, private=True)
        self.state: RunState | None = None
        try:
            state = RunState.read(folder.path) if folder.has_state else None
        except DamagedFile as damage:
            self._tell(f"{damage} It will be written again.")
            state = None
        if state is None:
            self.seen = designs_seen(folder.path)
            return
        if not state.folds_hash:  # format 1, which knew files by their place alone
            copies = {written: copy_input(file, folder.files) for written, file in named_files(state.study).items()}
            state = state.model_copy(
                update={"folds_hash": folds_hash(folder.path, state.classes), "input_files": copies}
            )
        was_seen = state.complete or (self._report.names and has_predictions(folder.path))
        self.seen = sorted({*state.seen, *([state.design] if was_seen else [])})
        self.state = state.model_copy(update={"seen": self.seen})

    def make_way(self, new: RunState, replayed: Schedule | None, cohort: Cohort) -> bool:
        """Move results that `new` would not give again into the history. Return whether the folder stays complete."""
        state, folder = self.state, self._folder
        continued = state and state.has_inputs_of(new) and self._keeps_fits(replayed) and self._keeps_samples(cohort)
        if state and continued and state.complete and new.complete:
            return True
        if not continued and (kept := keep_version(folder, state, self._report.names)):
            self._tell(f"The earlier study, its tables and its report are kept in {kept}")
        if state:
            state.as_incomplete().write(folder.files)
        if not continued:
            folder.clear_tables()
        self._report.clear()
        return False

    def _keeps_fits(self, replayed: Schedule | None) -> bool:
        """An upgrade, or a lost record, replaces results with no edit to the study."""
        assert self.state
        try:
            fits = read_run_table(self._folder.path, "outer_fits", self.state.classes)
        except InputError:
            return True
        return set(fits["key"][fits["status"] == "done"]) <= set(replayed.records if replayed else ())

    def _keeps_samples(self, cohort: Cohort) -> bool:
        """The manifest's other columns decide no fit, but they do decide subgroups."""
        with suppress(OSError, ValueError, TypeError, LookupError):
            return cohort.folder == self._folder.prepared or cohort.samples.equals(
                Cohort.open(self._folder.prepared).samples
            )
        return True
