"""One Tuner for the whole study: hands the schedule's fits to trials, and takes in how they ended."""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import ray
from ray import tune
from ray.tune.experiment import Trial
from ray.tune.schedulers import FIFOScheduler, TrialScheduler

from data_prep.errors import InputError
from orchestrator.errors import StudyFailed
from orchestrator.fits import Fit
from orchestrator.session import Session
from orchestrator.tuning import cluster
from orchestrator.tuning.slots import Claim, Slots
from orchestrator.tuning.supply import Supplier
from orchestrator.tuning.worker import FitTrial, Order, Reply

DEATHS_TO_GIVE_UP = 8
DEATHS_TO_SUSPECT_MEMORY = 3
STARVED_SECONDS = 0.5
LOOK_SECONDS = 1.0
NAP_SECONDS_PER_SLOT = 0.01


class _Over(BaseException):
    """Leaves Tune's loop at once, with any error as its cause.

    Tune would take an ordinary exception for a trial's failure, and its closing snapshot is slow and never read.
    """


@dataclass
class _Live:
    fit: Fit | None  # none: parked
    claim: Claim
    since: float = field(default_factory=time.monotonic)
    trial: Trial | None = None

    @property
    def pending(self) -> bool:
        return self.trial is None or self.trial.status == Trial.PENDING


class Dispatcher:
    def __init__(self, session: Session, workers: int | None, *, joined: bool) -> None:
        self._session, self._joined = session, joined
        self._slots = Slots(session.study.resources, workers)
        self._live: dict[str, _Live] = {}
        self._deaths: Counter[str] = Counter()
        self._last_method: str | None = None
        self._looked = -LOOK_SECONDS
        self._look()
        if joined:
            cluster.refuse_other_versions()
            if not any(node.cpus for node in cluster.live_nodes()):
                session.observer.tell("The cluster has no worker node yet: waiting for one.")
        self._supplier = Supplier(session.folder.path, session.cohort.pixels_file, cluster=joined)

    def run(self, scratch: Path) -> None:
        while True:
            try:
                self._tuner(scratch).fit()
            except _Over as over:
                if over.__cause__:
                    raise over.__cause__ from None
                return
            except RuntimeError as error:
                # Tune itself gives up on some deaths, such as a worker ended by Ray's memory monitor.
                if not isinstance(error.__cause__, ray.exceptions.RayError):
                    raise
                for trial_id in list(self._live):
                    self.died(trial_id, str(error.__cause__))

    def suggest(self, trial_id: str) -> dict[str, Order] | None:
        schedule = self._session.schedule
        if schedule and schedule.over:
            raise _Over
        self._look()
        if not self._slots.settled:
            return None
        # A record may have come from a worker that was given up for dead.
        while schedule and (fit := schedule.peek()) and schedule.collect(fit):
            pass
        fit = schedule.peek() if schedule else None
        claim = self._slots.claim(fit.method if fit else self._last_method)
        if not self._slots.admits(claim, [live.claim for live in self._live.values()]):
            return None
        if fit is None and not self._worth_parking(claim, len(self._live)):
            return None
        # Smaller fits must not keep taking the room that a larger one waits for.
        if fit and any(live.fit and live.pending and live.claim != claim for live in self._live.values()):
            return None
        self._live[trial_id] = _Live(fit, claim)
        common = (claim, self._session.study.resources.cpus_per_fit, str(Path.home()))
        if schedule is None or fit is None:
            return {"order": Order(self._supplier.supply, *common, nap=NAP_SECONDS_PER_SLOT * self._slots.count(claim))}
        self._last_method = schedule.take().method
        return {"order": Order(self._supplier.supply_for(fit.request), *common, fit.key, fit.request)}

    def added(self, trial: Trial) -> None:
        self._live[trial.trial_id].trial = trial

    def replied(self, trial_id: str, reply: Reply) -> bool:
        """Whether the trial is to go on."""
        if reply.hardware is None:
            raise InputError(reply.message)
        self._deaths.pop("", None)
        self._session.meet(reply.hardware)
        schedule, live = self._session.schedule, self._live[trial_id]
        assert schedule
        if live.fit is None and not schedule.peek() and self._worth_parking(live.claim, len(self._live) - 1):
            return True
        del self._live[trial_id]
        if live.fit is None:
            return False
        if reply.outcome == "kept":
            self._slots.measured(live.fit.method, reply.peak_gpu_bytes, reply.hardware["gpu_bytes"])
            if not schedule.collect(live.fit):
                self._retry(live.fit, live.claim, "Its record could not be read back from the run folder.")
        elif reply.outcome == "cannot_write":
            raise StudyFailed(
                f"A fit could not be saved in {self._session.folder.path}: {reply.message}. "
                "Finished fits are kept: make room, then run the same command."
            )
        elif reply.outcome == "error":
            schedule.fail(live.fit, reply.message)
        elif self._slots.enlarge(live.fit.method, live.claim, gpu=True):
            share = self._slots.claim(live.fit.method).gpus
            self._session.observer.tell(
                f"A fit of {live.fit.method} ran out of GPU memory: retrying with {share:g} GPU."
            )
            schedule.put_back(live.fit)
        else:
            schedule.fail(live.fit, "Out of memory with a whole GPU. Lower `batch_size`, or use a larger card.")
        return False

    def died(self, trial_id: str, cause: str) -> None:
        live, schedule = self._live.pop(trial_id, None), self._session.schedule
        if live is None:
            return
        if live.fit is None:
            self._deaths[""] += 1
            if schedule is None and self._deaths[""] >= DEATHS_TO_GIVE_UP * max(1, self._slots.count(live.claim)):
                raise StudyFailed(f"No worker could be started.\n{cause}")
        elif schedule and not schedule.collect(live.fit):
            self._retry(live.fit, live.claim, cause)

    def _retry(self, fit: Fit, claim: Claim, cause: str) -> None:
        schedule = self._session.schedule
        assert schedule
        self._deaths[fit.key] += 1
        if self._deaths[fit.key] >= DEATHS_TO_GIVE_UP:
            summary = f"The fit's worker died {DEATHS_TO_GIVE_UP} times, most likely for want of memory."
            schedule.fail(fit, summary, detail=cause)
            return
        if self._deaths[fit.key] % DEATHS_TO_SUSPECT_MEMORY == 0 and self._slots.enlarge(fit.method, claim, gpu=False):
            self._session.observer.tell(f"Workers keep dying on {fit.method}: running fewer of its fits at a time.")
        schedule.put_back(fit)

    def _worth_parking(self, claim: Claim, others: int) -> bool:
        """Tune drops idle workers, and a new one has to import torch: keep them while work may yet come."""
        now, schedule = time.monotonic(), self._session.schedule
        if any(live.fit and live.pending and now - live.since > STARVED_SECONDS for live in self._live.values()):
            return False
        fits_left = schedule.fits_left if schedule else self._session.fits_planned
        return others < min(max(self._slots.count(claim), 1), fits_left)

    def _look(self) -> None:
        if time.monotonic() - self._looked < LOOK_SECONDS:
            return
        self._looked = time.monotonic()
        self._slots.see(cluster.live_nodes(), cluster.launchable_nodes() if self._joined else [])
        self._session.tick(self._slots.count(self._slots.claim(self._last_method)) if self._slots.settled else 0)

    def _tuner(self, scratch: Path) -> tune.Tuner:
        return tune.Tuner(
            FitTrial,
            tune_config=tune.TuneConfig(
                search_alg=_Searcher(self),
                scheduler=_Scheduler(self),
                num_samples=-1,
                reuse_actors=True,
                trial_dirname_creator=lambda trial: trial.trial_id,
            ),
            run_config=tune.RunConfig(
                name=scratch.name,
                storage_path=str(scratch / "tune"),
                verbose=0,
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            ),
        )


class _Adapter:
    def __init__(self, dispatcher: Dispatcher) -> None:
        super().__init__()
        self._dispatcher = dispatcher

    def __getstate__(self) -> dict[str, Any]:
        # Tune pickles its configuration for a restore that we never ask for.
        return {}


@contextmanager
def _past_tune() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise _Over from error


class _Searcher(_Adapter, tune.search.Searcher):
    @_past_tune()
    def suggest(self, trial_id: str) -> dict[str, Order] | None:
        return self._dispatcher.suggest(trial_id)

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        pass


class _Scheduler(_Adapter, FIFOScheduler):
    def on_trial_add(self, tune_controller: Any, trial: Trial) -> None:
        self._dispatcher.added(trial)

    @_past_tune()
    def on_trial_result(self, tune_controller: Any, trial: Trial, result: dict[str, Any]) -> str:
        goes_on = self._dispatcher.replied(trial.trial_id, result["reply"])
        return str(TrialScheduler.CONTINUE if goes_on else TrialScheduler.STOP)

    @_past_tune()
    def on_trial_error(self, tune_controller: Any, trial: Trial) -> None:
        self._dispatcher.died(trial.trial_id, str(trial.get_error()))

    def on_trial_complete(self, tune_controller: Any, trial: Trial, result: dict[str, Any]) -> None:
        # Tune keeps every trial, and most of one's size is running averages that nothing reads.
        trial.run_metadata.metric_analysis.clear()
        trial.run_metadata.metric_n_steps.clear()

    def choose_trial_to_run(self, tune_controller: Any) -> None:
        """Tune starts pending trials unasked, and its own choice walks through every past trial at each step."""
