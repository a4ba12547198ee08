"""The executor on Ray Tune: one Tuner for the whole study, and one trial an assignment."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import ray
from ray import tune
from ray.tune.experiment import Trial
from ray.tune.schedulers import FIFOScheduler, TrialScheduler

from data_prep.errors import InputError
from orchestrator.execution.cluster import Cluster
from orchestrator.execution.data_access import DataSender
from orchestrator.execution.executor import Assignment, Reply, Work
from orchestrator.execution.lean_ray import give_trials_no_environment
from orchestrator.execution.slots import Capacity
from orchestrator.execution.worker import FitTrial, TrialInput, WrongVersions
from orchestrator.search.fits import Fit
from orchestrator.search.gathering import Chunk

SURVEY_SECONDS = 1.0


class _LeaveTune(BaseException):
    """Leaves Tune's loop at once, with any error as its cause.

    Tune would take an ordinary exception for a trial's failure, and its closing snapshot is slow and never read.
    """


class TuneExecutor:
    def __init__(self, sender: DataSender, threads: int, scratch: Path, *, joined: bool) -> None:
        self._threads, self._scratch = threads, scratch
        self._cluster = Cluster(joined=joined)
        self._sender = sender
        if not joined:
            give_trials_no_environment()

    def capacity(self) -> Capacity:
        return self._cluster.capacity()

    def run(self, work: Work) -> None:
        bridge = _Bridge(self, work)
        while True:
            try:
                self._tuner(bridge).fit()
            except _LeaveTune as over:
                if over.__cause__:
                    raise over.__cause__ from None
                return
            except RuntimeError as error:
                # Tune itself gives up on some deaths, such as a worker ended by Ray's memory monitor.
                if not isinstance(error.__cause__, ray.exceptions.RayError):
                    raise
                for trial in list(bridge.live):
                    bridge.died(trial, str(error.__cause__))

    def input_for(self, assignment: Assignment) -> TrialInput:
        common = (assignment.claim, self._threads, str(Path.home()))
        if fits := {job.key: job.request for job in assignment.jobs if isinstance(job, Fit)}:
            return TrialInput(self._sender.access_for(list(fits.values())), *common, fits)
        if assignment.jobs and isinstance(chunk := assignment.jobs[0], Chunk):
            access = self._sender.access_for([chunk.encoding])
            return TrialInput(access, *common, encoding=chunk.encoding, rows=chunk.rows)
        return TrialInput(self._sender.access, *common, idle_seconds=assignment.idle_seconds)

    def _tuner(self, bridge: "_Bridge") -> tune.Tuner:
        return tune.Tuner(
            FitTrial,
            tune_config=tune.TuneConfig(
                search_alg=_Searcher(bridge),
                scheduler=_Scheduler(bridge),
                num_samples=-1,
                reuse_actors=True,
                trial_dirname_creator=lambda trial: trial.trial_id,
            ),
            run_config=tune.RunConfig(
                name=self._scratch.name,
                storage_path=str(self._scratch / "tune"),
                verbose=0,
                callbacks=[_StartCallback(bridge)],
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            ),
        )


class _Bridge:
    """What Tune's searcher, scheduler and callback share."""

    def __init__(self, executor: TuneExecutor, work: Work) -> None:
        self._executor, self.work = executor, work
        self.live: set[str] = set()
        self._next_survey = 0.0

    def suggest(self, trial: str) -> dict[str, TrialInput] | None:
        if time.monotonic() >= self._next_survey and not self.work.over:
            self._next_survey = time.monotonic() + SURVEY_SECONDS
            self.work.survey(self._executor.capacity())
        if assignment := self.work.assign(trial):
            self.live.add(trial)
            return {"input": self._executor.input_for(assignment)}
        if self.work.over:
            raise _LeaveTune
        return None

    def replied(self, trial: str, reply: Reply | WrongVersions) -> bool:
        if isinstance(reply, WrongVersions):
            raise InputError(reply.message)
        if not (repeats := self.work.replied(trial, reply)):
            self.live.discard(trial)
        return repeats

    def died(self, trial: str, cause: str) -> None:
        self.live.discard(trial)
        self.work.died(trial, cause)


class _Adapter:
    def __init__(self, bridge: _Bridge) -> None:
        super().__init__()
        self._bridge = bridge

    def __getstate__(self) -> dict[str, Any]:
        # Tune pickles its configuration for a restore that we never ask for.
        return {}


@contextmanager
def _errors_leave_tune() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise _LeaveTune from error


class _Searcher(_Adapter, tune.search.Searcher):
    @_errors_leave_tune()
    def suggest(self, trial_id: str) -> dict[str, TrialInput] | None:
        return self._bridge.suggest(trial_id)

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        pass


class _StartCallback(_Adapter, tune.Callback):
    @_errors_leave_tune()
    def on_trial_start(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        self._bridge.work.started(trial.trial_id)


class _Scheduler(_Adapter, FIFOScheduler):
    @_errors_leave_tune()
    def on_trial_result(self, tune_controller: Any, trial: Trial, result: dict[str, Any]) -> str:
        repeats = self._bridge.replied(trial.trial_id, result["reply"])
        return str(TrialScheduler.CONTINUE if repeats else TrialScheduler.STOP)

    @_errors_leave_tune()
    def on_trial_error(self, tune_controller: Any, trial: Trial) -> None:
        self._bridge.died(trial.trial_id, str(trial.get_error()))

    def on_trial_complete(self, tune_controller: Any, trial: Trial, result: dict[str, Any]) -> None:
        # Tune would keep every trial, with its input and its reply, though nothing reads one that has stopped.
        for stopped in tune_controller._stopped_trials:
            tune_controller._trials.remove(stopped)
            tune_controller._trials_to_cache.discard(stopped)
        tune_controller._stopped_trials.clear()

    def choose_trial_to_run(self, tune_controller: Any) -> None:
        """Tune starts pending trials unasked, so it need not look for one at each step."""
