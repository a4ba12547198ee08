"""One sitting at a locked run folder: replays its searches, runs the fits that are missing, and says what failed."""

import gc
import time
from collections import Counter
from collections.abc import Callable
from typing import Any

from data_prep.cohort import Cohort
from orchestrator.errors import StudyFailed
from orchestrator.fits import FitMaker
from orchestrator.methods import corners_of
from orchestrator.observer import Observer
from orchestrator.recipe_files import frozen_study, name_originals
from orchestrator.records import FitStore
from orchestrator.run_folder import RunFolder
from orchestrator.schedule import Schedule
from orchestrator.search import SearchPlan
from orchestrator.study import Study
from orchestrator.tuning.start import ray_session
from orchestrator.versions import versions
from trainables import catalogue

SAVE_SECONDS = 2.0
SAVING_SHARE = 0.02  # of the driver's time, at most, however large the study


class Session:
    def __init__(
        self,
        study: Study,
        folder: RunFolder,
        cohort: Cohort,
        plans: list[SearchPlan],
        observer: Observer,
        earlier: dict[str, Any],
        save: Callable[["Session"], None] = lambda session: None,
    ) -> None:
        """`earlier` is the folder's last state. `save` is called now and then, and when fitting ends."""
        self.as_written, self.study = study, frozen_study(study, folder.path)
        self.folder, self.cohort, self.observer, self._plans, self._save = folder, cohort, observer, plans, save
        self.store = FitStore(folder.path)
        self.store.drop_half_written()
        self.device: str = earlier.get("device", "")
        self.versions: dict[str, str] = earlier.get("versions", {})
        self.seconds_left: float | None = None
        self._next_save = 0.0
        # A run keeps the precision that it began with, since that is part of every fit's key.
        self.found_precision = earlier.get("found_precision")
        self.schedule: Schedule | None = None
        self._replay()

    @property
    def precision(self) -> Any:
        return self.found_precision if self.study.precision == "auto" else self.study.precision

    @property
    def fits_done(self) -> int:
        return len(self.schedule.records) if self.schedule else 0

    @property
    def fits_planned(self) -> int:
        return self.fits_done + self.schedule.fits_left if self.schedule else sum(plan.fits for plan in self._plans)

    def fit(self, workers: int | None, address: str | None) -> Schedule:
        """Run what is missing. Ray is started only if something is."""
        if not (self.schedule and self.schedule.over):
            for method in self.study.methods.values():
                for settings in corners_of(method):
                    catalogue.pretrained_file(method["recipe"], settings)
            self.versions = {name: _also(self.versions.get(name, ""), now) for name, now in versions().items()}
            try:
                with ray_session(address, workers, self.study.resources) as scratch:
                    from orchestrator.tuning.dispatch import Dispatcher

                    Dispatcher(self, workers, joined=address is not None).run(scratch)
                gc.collect()  # Tune's trials, so that the report can have their memory
            finally:
                self.seconds_left = None
                self._save(self)
        assert self.schedule
        self.observer.fitting(self.fits_done, self.fits_planned, None)
        if self.schedule.complete:
            self.store.drop_snapshots()
        return self.schedule

    def meet(self, hardware: dict[str, Any]) -> None:
        """Hear from a worker. The first one settles `precision: auto`, and only then can fits be named."""
        self.device = _also(self.device, hardware["device"])
        if self.schedule is None:
            self.found_precision = hardware["precision"]
            self._replay()
            self._save(self)

    def tick(self, slots: int) -> None:
        left = self.schedule.seconds_left() if self.schedule else None
        self.seconds_left = left / slots if left and slots else None
        self.observer.fitting(self.fits_done, self.fits_planned, self.seconds_left)
        if (started := time.monotonic()) >= self._next_save:
            self.store.trim_snapshots()
            self._save(self)
            self._next_save = started + max(SAVE_SECONDS, (time.monotonic() - started) / SAVING_SHARE)

    def require_complete(self) -> None:
        """Raise with each distinct cause, once."""
        schedule = self.schedule
        assert schedule
        if diverged := Counter(schedule.fits[key].method for key, one in schedule.records.items() if one.diverged):
            counts = ", ".join(f"{count} of {method}" for method, count in diverged.items())
            self.observer.tell(f"Some fits diverged ({counts}), so their candidates lost. See fits.csv.")
        if schedule.complete:
            return
        causes = []
        for error, count in Counter(schedule.errors.values()).items():
            methods = ", ".join(
                sorted({schedule.fits[key].method for key, one in schedule.errors.items() if one == error})
            )
            causes.append(f"{count} fit(s) of {methods} failed:\n{error}\n{schedule.error_details[error]}".strip())
        lost = Counter(search.plan.method for search in schedule.searches if search.diverged)
        causes += [
            f"{method} has no model in {count} fold(s), because training diverged. Lower its `lr`."
            for method, count in lost.items()
        ]
        message = "\n\n".join([*causes, "The study is incomplete. Finished fits are kept for the next run."])
        raise StudyFailed(name_originals(message, self.study, self.as_written))

    def _replay(self) -> None:
        if self.precision:
            maker = FitMaker(self.study, self.cohort, self.precision)
            self.schedule = Schedule(self._plans, maker, self.store, self.observer.tell)


def _also(listed: str, another: str) -> str:
    """A resumed run may have used several devices or versions, and its report names them all."""
    return "; ".join(sorted({*listed.split("; "), another} - {""}))
