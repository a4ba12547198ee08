"""Completes searches in a locked run folder: learn the hardware, make the schedule, hand it to an executor."""

import gc
import time
from collections import Counter
from collections.abc import Callable

from data_prep.cohort.prepared import Cohort
from orchestrator.errors import StudyFailed
from orchestrator.execution.dispatch import Dispatcher
from orchestrator.execution.start import ray_session
from orchestrator.execution.versions import versions
from orchestrator.execution.worker_monitor import WorkerMonitor
from orchestrator.observer import Observer
from orchestrator.progress import Progress
from orchestrator.search.fits import FitMaker
from orchestrator.search.halving import SearchPlan
from orchestrator.search.schedule import Schedule
from orchestrator.storage.recipe_files import name_originals, with_copied_recipes
from orchestrator.storage.records import FitStore
from orchestrator.storage.run_folder import RunFolder
from orchestrator.storage.run_state import Provenance
from orchestrator.study.recipe_settings import corners_of
from orchestrator.study.schema import Study
from trainables.devices.description import Precision
from trainables.recipes import catalogue

SAVE_SECONDS = 2.0
SAVING_SHARE = 0.02  # of the driver's time, at most, however large the study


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
        self._as_written, self.study = study, with_copied_recipes(study, folder.path)
        self._folder, self._cohort, self._plans, self._observer = folder, cohort, plans, observer
        self.provenance = provenance
        self.store = FitStore(folder.path)
        self.store.drop_half_written()

    def replay(self) -> Schedule | None:
        """The searches as far as the folder's records take them. Before any worker, `precision: auto` names no fit."""
        precision = self.provenance.found_precision if self.study.precision == "auto" else self.study.precision
        return self._schedule(precision) if precision else None

    def fit(
        self,
        replayed: Schedule | None,
        workers: int | None,
        address: str | None,
        save: Callable[[Schedule, float | None], None] = lambda schedule, seconds_left: None,
    ) -> Schedule:
        """Run what is missing, and `save` now and then. Ray is started only if something is missing."""
        schedule = replayed if replayed and replayed.over else self._run(replayed, workers, address, save)
        self._observer.fitted(len(schedule.records))
        if schedule.complete:
            self.store.drop_snapshots()
        return schedule

    def require_complete(self, schedule: Schedule) -> None:
        """Raise with each distinct cause, once."""
        if diverged := Counter(schedule.fits[key].method for key, one in schedule.records.items() if one.diverged):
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
        workers: int | None,
        address: str | None,
        save: Callable[[Schedule, float | None], None],
    ) -> Schedule:
        study, provenance = self.study, self.provenance
        for method in study.methods.values():
            for settings in corners_of(method):
                catalogue.pretrained_file(method.recipe, settings)
        provenance.versions = {
            name: _merged(provenance.versions.get(name, ""), now) for name, now in versions().items()
        }
        with ray_session(address, workers, study.resources) as scratch:
            from orchestrator.execution.tune_executor import TuneExecutor

            files = self._folder.path, self._cohort.pixels_file
            executor = TuneExecutor(*files, study.resources.cpus_per_fit, scratch, joined=address is not None)
            monitor = WorkerMonitor(study.resources, workers, self._observer.tell)
            fits = replayed.fits_left if replayed else sum(plan.fits for plan in self._plans)
            hardware = monitor.learn_hardware(executor, fits, self._show)
            provenance.found_precision = provenance.found_precision or hardware.precision
            schedule = replayed or self._schedule(hardware.precision)
            next_save = 0.0

            def checkpoint(seconds_left: float | None) -> None:
                provenance.device = _merged(provenance.device, *monitor.devices)
                self.store.trim_snapshots()
                save(schedule, seconds_left)

            def report(progress: Progress) -> None:
                nonlocal next_save
                self._show(progress)
                if (started := time.monotonic()) >= next_save:
                    checkpoint(progress.seconds_left)
                    next_save = started + max(SAVE_SECONDS, (time.monotonic() - started) / SAVING_SHARE)

            try:
                executor.run(Dispatcher(schedule, monitor, report))
            finally:
                checkpoint(None)
        gc.collect()  # Tune's trials, so that the report can have their memory
        return schedule

    def _schedule(self, precision: Precision) -> Schedule:
        return Schedule(self._plans, FitMaker(self.study, self._cohort, precision), self.store, self._observer.tell)

    def _show(self, progress: Progress) -> None:
        self._observer.fitting(progress)
        self._folder.write_progress(progress)


def _merged(listed: str, *others: str) -> str:
    """A list in run.json's form, "a; b", with these entries too."""
    return "; ".join(sorted({*listed.split("; "), *others} - {""}))
