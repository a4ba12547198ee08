"""Hands a schedule's jobs to an executor's trials, and decides what follows each one's end. It knows no Ray."""

from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from orchestrator.errors import StudyFailed
from orchestrator.execution.batches import claim_of, claimant, is_linear_fit, next_job, take_batch
from orchestrator.execution.executor import Assignment, Reply
from orchestrator.execution.retries import Retries
from orchestrator.execution.slots import Capacity, Claim
from orchestrator.execution.worker_monitor import WorkerMonitor
from orchestrator.progress import Progress, duration
from orchestrator.search.fits import Fit
from orchestrator.search.gathering import BadFeatures, Chunk
from orchestrator.search.schedule import Job, Schedule
from trainables.devices.description import Hardware

STARVED_SECONDS = 0.5
IDLE_SECONDS_PER_SLOT = 0.01
KEEP_WARM_SECONDS = 20  # where an autoscaler would let the node go
OVERDUE_FACTOR, OVERDUE_MARGIN_SECONDS = 5, 30
UNTIMED_SECONDS = 300


@dataclass
class _Trial:
    jobs: list[Job]  # in the order in which its worker does them; none: idle
    claim: Claim
    assigned: float
    started: float | None = None
    named_overdue: bool = False


class Dispatcher:
    def __init__(self, schedule: Schedule, monitor: WorkerMonitor, report: Callable[[Progress], None]) -> None:
        self._schedule, self._monitor, self._report = schedule, monitor, report
        self._slots, self._clock = monitor.slots, monitor.clock
        self._retries = Retries(schedule, monitor)
        self._trials: dict[str, _Trial] = {}
        self._uncollected: deque[tuple[Fit, Claim]] = deque()  # kept fits, whose searches have not yet heard
        self._latest: Job | None = None
        self._demand: deque[tuple[float, int]] = deque()  # when so many trials had work; the largest first

    @property
    def over(self) -> bool:
        return self._schedule.over

    def survey(self, capacity: Capacity) -> None:
        self._monitor.note_capacity(capacity)
        self._collect()
        running = [trial for trial in self._trials.values() if trial.jobs and trial.started is not None]
        pending = self._pending()
        claim, waiting = pending[0].claim if pending else self._claim(self._schedule.peek()), None
        if running:
            self._monitor.note_busy()
        else:
            waiting = self._monitor.waiting_for(claim)
        slots, seconds = max(self._slots.count(claim), len(running)), self._schedule.seconds_left()
        self._report(
            Progress(
                methods=self._schedule.progress(),
                metric=self._schedule.maker.study.search.metric,
                seconds_left=seconds / slots if seconds and slots else None,
                nodes=len(capacity.nodes),
                slots=slots,
                busy_slots=len(running),
                devices=list(self._monitor.devices),
                waiting=waiting,
                overdue=[line for trial in running if (line := self._overdue(trial))],
                encoding=self._schedule.features.progress(),
            )
        )

    def assign(self, trial: str) -> Assignment | None:
        """A free slot gets its next work first, and finished fits are read and scored once it is under way."""
        if next_job(self._schedule):
            if assignment := self._assign(trial):
                return assignment
            if any(self._clock() - pending.assigned < STARVED_SECONDS for pending in self._pending()):
                return None
        self._collect()
        return self._assign(trial)

    def adopt(self, idle: Mapping[str, Claim]) -> None:
        """Take over trials that are under way."""
        self._trials |= {trial: _Trial([], claim, self._clock()) for trial, claim in idle.items()}

    def started(self, trial: str) -> None:
        self._trials[trial].started = self._clock()

    def replied(self, trial: str, reply: Reply) -> bool:
        self._monitor.note_reply(reply)
        live, schedule = self._trials[trial], self._schedule
        if not live.jobs and not schedule.peek() and self._worth_keeping_warm(live.claim, len(self._trials) - 1):
            return True
        self._end(trial)
        if live.jobs:
            begun = len(live.jobs) - reply.not_begun
            self._uncollected += [(fit, live.claim) for fit in live.jobs[: begun - 1] if isinstance(fit, Fit)]
            self._settle(live.jobs[begun - 1], live.claim, reply)
            for job in live.jobs[begun:]:
                schedule.put_back(job)
        return False

    def died(self, trial: str, cause: str) -> None:
        if trial in self._trials:
            self._collect()
            live = self._end(trial)
            if unfinished := self._unfinished(live):
                self._retries.died(unfinished[0], live.claim, cause)
            for job in unfinished[1:]:
                self._schedule.put_back(job)

    def _assign(self, trial: str) -> Assignment | None:
        job = next_job(self._schedule)
        claim, last = self._claim(job), job or self._latest
        # Fits of milliseconds are not worth a new node.
        grow = not (last and is_linear_fit(last, self._schedule))
        if not self._slots.admits(claim, [live.claim for live in self._trials.values()], grow=grow):
            return None
        if job is None and not self._worth_keeping_warm(claim, len(self._trials)):
            return None
        # Smaller fits must not keep taking the room that a larger one waits for.
        if job and any(pending.claim != claim for pending in self._pending()):
            return None
        jobs, self._latest = take_batch(self._schedule, self._slots, claim) if job else [], last
        self._trials[trial] = _Trial(jobs, claim, self._clock())
        return Assignment(claim, tuple(jobs), 0 if jobs else IDLE_SECONDS_PER_SLOT * self._slots.count(claim))

    def _claim(self, job: Job | None) -> Claim:
        job = job or self._latest
        return claim_of(job, self._schedule, self._slots) if job else self._slots.claim()

    def _collect(self) -> None:
        while self._uncollected:
            fit, claim = self._uncollected.popleft()
            if not self._schedule.collect(fit):
                self._retries.died(fit, claim, "Its record could not be read back from the run folder.")

    def _unfinished(self, trial: _Trial) -> list[Job]:
        """A worker keeps each fit before it begins the next, so the first of these is the one that it was at."""
        return [job for job in trial.jobs if isinstance(job, Chunk) or not self._schedule.collect(job)]

    def _settle(self, job: Job, claim: Claim, reply: Reply) -> None:
        if reply.outcome == "kept":
            self._retries.note_success()
            self._slots.measured(claimant(job), reply.peak_gpu_bytes, reply.hardware.gpu_bytes)
            self._keep(job, claim, reply)
            return
        self._collect()
        if reply.outcome == "cannot_write":
            raise StudyFailed(
                f"A fit could not be saved in the run folder: {reply.message}. "
                "Finished fits are kept: make room, then run the same command."
            )
        if reply.outcome == "error":
            self._schedule.fail(job, reply.message)
        else:
            self._retries.out_of_memory(job, claim, gpu=reply.outcome == "out_of_gpu_memory")

    def _keep(self, job: Job, claim: Claim, reply: Reply) -> None:
        if isinstance(job, Chunk):
            try:
                self._schedule.features.collect(job, reply.encoded, reply.seconds)
            except BadFeatures as fault:
                self._schedule.fail(job, str(fault))
            return
        self._uncollected.append((job, claim))
        if self._schedule.expected_seconds(job) is None:  # its pace decides the size of the next batch
            self._collect()
        if not is_linear_fit(job, self._schedule):
            self._note_precision(reply.hardware)

    def _note_precision(self, hardware: Hardware) -> None:
        maker = self._schedule.maker
        if maker.study.precision == "auto" and hardware.precision != maker.precision:
            self._monitor.tell_once(
                f"The precision stays {maker.precision}, as this run began, so that its fits are alike. "
                f"{hardware.device} would train faster in {hardware.precision}: setting `precision` to that "
                "trains every fit again."
            )

    def _overdue(self, trial: _Trial) -> str | None:
        assert trial.started is not None
        if (elapsed := self._clock() - trial.started) < OVERDUE_MARGIN_SECONDS:
            return None
        if not (unfinished := self._unfinished(trial) if len(trial.jobs) > 1 else trial.jobs):
            return None
        expected = self._schedule.longest_expected(job := unfinished[0])
        if elapsed < (UNTIMED_SECONDS if expected is None else OVERDUE_FACTOR * expected + OVERDUE_MARGIN_SECONDS):
            return None
        if expected is None:
            verdict = "and none of that method's fits has finished yet"
        else:
            verdict = f"where {duration(expected)} was expected: it may hang"
        line = f"The {self._schedule.name_of(job)} has run for {duration(elapsed)}, {verdict}."
        if not trial.named_overdue:
            trial.named_overdue = True
            self._monitor.tell_once(line)
        return line

    def _pending(self) -> list[_Trial]:
        return [trial for trial in self._trials.values() if trial.jobs and trial.started is None]

    def _end(self, trial: str) -> _Trial:
        self._recent_demand()
        return self._trials.pop(trial)

    def _recent_demand(self) -> int:
        """The most trials that have lately had work at once."""
        now, busy = self._clock(), sum(bool(trial.jobs) for trial in self._trials.values())
        while self._demand and self._demand[-1][1] <= busy:
            self._demand.pop()
        self._demand.append((now, busy))
        while now - self._demand[0][0] > KEEP_WARM_SECONDS:
            self._demand.popleft()
        return self._demand[0][1]

    def _worth_keeping_warm(self, claim: Claim, others: int) -> bool:
        """Tune drops idle workers, and a new one has to import torch: keep them while work may yet come."""
        if any(self._clock() - trial.assigned > STARVED_SECONDS for trial in self._pending()):
            return False
        if self._slots.capacity.launchable and others >= self._recent_demand():
            return False
        return others < min(self._slots.count(claim), self._schedule.fits_left)
