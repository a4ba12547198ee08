"""Completes searches in a locked run folder: learn the hardware, make the schedule, hand it to an executor."""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from data_prep.cohort.prepared import Cohort
from data_prep.owned_folder import WORKING_FOLDER
from orchestrator.errors import StudyFailed
from orchestrator.execution.dispatch import Dispatcher
from orchestrator.execution.first_contact import FirstContact
from orchestrator.execution.session import Session
from orchestrator.execution.versions import deciding_code, versions
from orchestrator.execution.worker_monitor import WorkerMonitor
from orchestrator.observer import Observer
from orchestrator.progress import Progress
from orchestrator.search.fits import PUBLISHED, FitMaker, weights_name
from orchestrator.search.halving import SearchPlan
from orchestrator.search.schedule import Schedule
from orchestrator.search.spent_snapshots import spent_snapshots
from orchestrator.search.tensorboard import Board
from orchestrator.storage.input_copies import copy_input, name_originals, with_copied_recipes
from orchestrator.storage.records import FitStore
from orchestrator.storage.run_folder import RunFolder
from orchestrator.storage.run_state import Provenance
from orchestrator.study.named_files import with_texts
from orchestrator.study.recipe_settings import corners_of
from orchestrator.study.schema import Study
from trainables.devices.description import Hardware, Precision
from trainables.recipes import catalogue

SAVE_SECONDS = 2.0
SAVING_SHARE = 0.01  # of the driver's time, at most, however large the study


class SearchRunner:
    def __init__(
        self,
        study: Study,
        folder: RunFolder,
        cohort: Cohort,
        plans: list[SearchPlan],
        observer: Observer,
        provenance: Provenance,
    ) -> None:
        self._as_written, self.study = study, with_copied_recipes(study, folder.files)
        self._folder, self._cohort, self._plans, self._observer = folder, cohort, plans, observer
        self.provenance = provenance
        self._copies = {written: folder.path / name for written, name in provenance.input_files.items()}
        self.store = FitStore(folder.path)
        self.store.drop_half_written()

    def replay(self) -> Schedule | None:
        """The searches as far as the folder's records take them. Before any worker, `precision: auto` names no fit."""
        provenance, installed = self.provenance, deciding_code()
        precision = provenance.found_precision if self.study.precision == "auto" else self.study.precision
        if provenance.code != installed:
            if provenance.versions and precision:
                changes = _changes(provenance.code, installed)
                if (as_it_ran := self._schedule(precision)).complete:
                    self._observer.tell(f"Nothing is left to train, so the results stay those of {changes}.")
                    return as_it_ran
                self._observer.tell(f"The folder's fits are those of {changes}. They are kept, and none is reused.")
            provenance.code, provenance.versions, provenance.device = installed, versions(), ""
        return self._schedule(precision) if precision else None

    def fit(
        self,
        replayed: Schedule | None,
        session: Session,
        save: Callable[[Schedule, float | None], None] = lambda schedule, seconds_left: None,
    ) -> Schedule:
        """Run what is missing, and `save` now and then. The session is started only if need be, and is then ended."""
        with session:
            schedule = replayed if replayed and replayed.over else self._run(replayed, session, save)
        self._observer.fitted(len(schedule.records))
        if schedule.complete:
            self.store.drop_snapshots()
        return schedule

    def require_complete(self, schedule: Schedule) -> None:
        """Raise with each distinct cause, once."""
        records = schedule.records.outlines
        if diverged := Counter(schedule.fits[key].method for key, one in records.items() if one.diverged):
            counts = ", ".join(f"{count} of {method}" for method, count in diverged.items())
            self._observer.tell(f"Some fits diverged ({counts}), so their candidates lost. See fits.csv.")
        if not schedule.complete:
            causes = [
                *schedule.causes_of_failure(),
                "The study is incomplete. Finished fits are kept for the next run.",
            ]
            raise StudyFailed(name_originals("\n\n".join(causes), self.study, self._as_written))

    def _run(
        self,
        replayed: Schedule | None,
        session: Session,
        save: Callable[[Schedule, float | None], None],
    ) -> Schedule:
        study, provenance = self.study, self.provenance
        self.keep_weights()
        provenance.versions = {
            name: _merged(provenance.versions.get(name, ""), now) for name, now in versions().items()
        }
        fits = replayed.fits_left if replayed else sum(plan.fits for plan in self._plans)
        scratch, joined = session.start(fits), session.address is not None
        from orchestrator.execution.data_access import DataSender
        from orchestrator.execution.tune_executor import TuneExecutor

        sender = DataSender(self._folder.path, self._cohort.pixels_file, self._copies, cluster=joined)
        executor = TuneExecutor(sender, study.resources.cpus_per_fit, scratch, joined=joined)
        monitor, schedule = WorkerMonitor(study.resources, session.workers, self._observer.tell), replayed

        def begin(hardware: Hardware) -> Dispatcher:
            nonlocal schedule
            provenance.found_precision = provenance.found_precision or hardware.precision
            schedule = schedule or self._schedule(hardware.precision)
            return Dispatcher(schedule, monitor, saving.enter_context(self._saving(schedule, monitor, save)))

        with ExitStack() as saving:
            executor.run(FirstContact(monitor, fits, self._show, begin))
        assert schedule
        return schedule

    @contextmanager
    def _saving(
        self, schedule: Schedule, monitor: WorkerMonitor, save: Callable[[Schedule, float | None], None]
    ) -> Iterator[Callable[[Progress], None]]:
        """Yield what shows progress and saves now and then. However the block ends, it saves once more."""
        next_save, board = 0.0, Board(self._folder.path, schedule)

        def checkpoint(seconds_left: float | None) -> None:
            self.provenance.device = _merged(self.provenance.device, *monitor.devices)
            self.store.trim_snapshots(spent_snapshots(schedule))
            save(schedule, seconds_left)

        def report(progress: Progress) -> None:
            nonlocal next_save
            self._show(progress)
            board.update()
            if (started := time.monotonic()) >= next_save:
                checkpoint(progress.seconds_left)
                next_save = started + max(SAVE_SECONDS, (time.monotonic() - started) / SAVING_SHARE)

        try:
            yield report
        finally:
            schedule.features.abandon()
            checkpoint(None)
            board.update(now=True)

    def keep_weights(self) -> None:
        """Check all weights before any fit, and copy published ones, as a moved folder may have no network."""
        for method in self.study.methods.values():
            for settings in corners_of(method):
                name = weights_name(catalogue.weights_source(method.recipe, settings))
                if name.startswith(PUBLISHED) and name in self._copies:
                    continue
                local = with_texts(settings, lambda text: str(self._copies.get(text, text)))
                if (found := catalogue.pretrained_file(method.recipe, local)) and name not in self._copies:
                    self.provenance.input_files[name] = copy_input(found.path, self._folder.files)
                    self._copies[name] = self._folder.path / self.provenance.input_files[name]

    def _schedule(self, precision: Precision) -> Schedule:
        maker = FitMaker(self.study, self._cohort, precision, self.provenance.code, self._copies)
        # A run folder that has moved does not make a cache of patients' features where its study once had one.
        cache = None if self.study.data.cache.is_dir() else self._folder.path / WORKING_FOLDER / "cache"
        return Schedule(self._plans, maker, self.store, self._observer.tell, cache)

    def _show(self, progress: Progress) -> None:
        self._observer.fitting(progress)
        self._folder.write_progress(progress)


def _changes(before: dict[str, str] | None, now: dict[str, str]) -> str:
    if before is None:
        return "an earlier release of nestfold"
    return ", ".join(f"{name} {before.get(name)} (now {it})" for name, it in now.items() if before.get(name) != it)


def _merged(listed: str, *others: str) -> str:
    """A list in run.json's form, "a; b", with these entries too."""
    return "; ".join(sorted({*listed.split("; "), *others} - {""}))
