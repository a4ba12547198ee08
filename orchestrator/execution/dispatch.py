"""Hands a schedule's fits to an executor's trials, and decides what follows each one's end. It knows no Ray."""

from collections import defaultdict, deque
from collections.abc import Callable
from dataclasses import dataclass

from orchestrator.errors import StudyFailed
from orchestrator.execution.executor import Assignment, Reply
from orchestrator.execution.slots import Capacity, Claim
from orchestrator.execution.worker_monitor import WorkerMonitor
from orchestrator.progress import Progress, duration
from orchestrator.search.fits import Fit
from orchestrator.search.schedule import Schedule
from trainables.devices.description import Hardware

DEATHS_TO_SUSPECT_MEMORY = 3
DEATHS_TO_GIVE_UP = 8
NODE_LOSSES_TO_GIVE_UP = 40  # a fit may itself be what brings nodes down
NODE_LOSS_SECONDS = 90  # a lost node is noticed within this time of its workers' deaths
STARVED_SECONDS = 0.5
IDLE_SECONDS_PER_SLOT = 0.01
KEEP_WARM_SECONDS = 20  # where an autoscaler would let the node go
OVERDUE_FACTOR, OVERDUE_MARGIN_SECONDS = 5, 30
UNTIMED_SECONDS = 300
LESS_MEMORY = "Lower `batch_size` or `data.size`"


@dataclass
class _Trial:
    fit: Fit | None  # none: idle
    claim: Claim
    assigned: float
    started: float | None = None
    named_overdue: bool = False


class Dispatcher:
    def __init__(self, schedule: Schedule, monitor: WorkerMonitor, report: Callable[[Progress], None]) -> None:
        self._schedule, self._monitor, self._report = schedule, monitor, report
        self._slots, self._clock = monitor.slots, monitor.clock
        self._trials: dict[str, _Trial] = {}
        self._deaths: defaultdict[str, list[float]] = defaultdict(list)
        self._method = ""  # of the latest fit
        self._last_kept = self._clock()
        self._demand: deque[tuple[float, int]] = deque()  # when so many fits were under way; the largest first

    @property
    def over(self) -> bool:
        return self._schedule.over

    def survey(self, capacity: Capacity) -> None:
        self._monitor.note_capacity(capacity)
        running = [trial for trial in self._trials.values() if trial.fit and trial.started is not None]
        claim, waiting = self._next_claim(), None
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
            )
        )

    def assign(self, trial: str) -> Assignment | None:
        schedule = self._schedule
        # A record may have come from a worker that was given up for dead.
        while (fit := schedule.peek()) and schedule.collect(fit):
            pass
        claim = self._slots.claim(fit.method if fit else self._method)
        if not self._slots.admits(claim, [live.claim for live in self._trials.values()]):
            return None
        if fit is None and not self._worth_keeping_warm(claim, len(self._trials)):
            return None
        # Smaller fits must not keep taking the room that a larger one waits for.
        if fit and any(pending.claim != claim for pending in self._pending()):
            return None
        self._trials[trial] = _Trial(fit, claim, self._clock())
        if fit is None:
            return Assignment(claim, idle_seconds=IDLE_SECONDS_PER_SLOT * self._slots.count(claim))
        self._method = schedule.take().method
        return Assignment(claim, fit)

    def started(self, trial: str) -> None:
        self._trials[trial].started = self._clock()

    def replied(self, trial: str, reply: Reply) -> bool:
        self._monitor.note_reply(reply)
        self._note_precision(reply.hardware)
        live, schedule = self._trials[trial], self._schedule
        if live.fit is None and not schedule.peek() and self._worth_keeping_warm(live.claim, len(self._trials) - 1):
            return True
        self._end(trial)
        if live.fit:
            self._settle(live.fit, live.claim, reply)
        return False

    def died(self, trial: str, cause: str) -> None:
        live = self._end(trial) if trial in self._trials else None
        if live and live.fit and not self._schedule.collect(live.fit):
            self._retry(live.fit, live.claim, cause)

    def _note_precision(self, hardware: Hardware) -> None:
        maker = self._schedule.maker
        if maker.study.precision == "auto" and hardware.precision != maker.precision:
            self._monitor.tell_once(
                f"The precision stays {maker.precision}, as this run began, so that its fits are alike. "
                f"{hardware.device} would train faster in {hardware.precision}: setting `precision` to that "
                "trains every fit again."
            )

    def _settle(self, fit: Fit, claim: Claim, reply: Reply) -> None:
        if reply.outcome == "kept":
            self._last_kept = self._clock()
            self._slots.measured(fit.method, reply.peak_gpu_bytes, reply.hardware.gpu_bytes)
            if not self._schedule.collect(fit):
                self._retry(fit, claim, "Its record could not be read back from the run folder.")
        elif reply.outcome == "cannot_write":
            raise StudyFailed(
                f"A fit could not be saved in the run folder: {reply.message}. "
                "Finished fits are kept: make room, then run the same command."
            )
        elif reply.outcome == "error":
            self._schedule.fail(fit, reply.message)
        elif self._enlarge(fit, claim, gpu=reply.outcome == "out_of_gpu_memory"):
            self._schedule.put_back(fit)
        elif reply.outcome == "out_of_gpu_memory":
            self._schedule.fail(fit, f"Out of memory with a whole GPU. {LESS_MEMORY}, or use a larger card.")
        else:
            self._schedule.fail(fit, f"Out of memory with a node to itself. {LESS_MEMORY}, or ask for more memory.")

    def _retry(self, fit: Fit, claim: Claim, cause: str) -> None:
        deaths, losses = self._deaths[fit.key], self._monitor.node_losses
        deaths.append(self._clock())
        # A spot instance that is taken back, or a job's time limit, says nothing about the fit.
        unexplained = [at for at in deaths if all(abs(at - loss) > NODE_LOSS_SECONDS for loss in losses)]
        if len(unexplained) >= DEATHS_TO_GIVE_UP:
            self._schedule.fail(fit, "The fit's worker kept dying, most likely for want of memory.", detail=cause)
        elif len(deaths) < NODE_LOSSES_TO_GIVE_UP:
            if deaths[-1] in unexplained and len(unexplained) % DEATHS_TO_SUSPECT_MEMORY == 0:
                self._enlarge(fit, claim, gpu=False)
            self._schedule.put_back(fit)
        elif self._last_kept > deaths[0]:
            self._schedule.fail(fit, "The fit kept losing its node, and may be what brings nodes down.", detail=cause)
        else:  # every other search would go the same way, one after another
            raise StudyFailed(
                f"A fit has lost its node {len(deaths)} times, and no fit finished meanwhile. Finished fits are kept. "
                f"Run the same command on nodes that last longer.\n{cause}"
            )

    def _enlarge(self, fit: Fit, claim: Claim, *, gpu: bool) -> bool:
        if enlarged := self._slots.enlarge(fit.method, claim, gpu=gpu):
            what = "ran out of GPU memory" if gpu else "seems to have run out of memory"
            self._monitor.tell_once(f"A fit of {fit.method} {what}: retrying with {self._slots.claim(fit.method)}.")
        return enlarged

    def _overdue(self, trial: _Trial) -> str | None:
        assert trial.fit and trial.started is not None
        elapsed, expected = self._clock() - trial.started, self._schedule.longest_expected(trial.fit)
        if elapsed < (UNTIMED_SECONDS if expected is None else OVERDUE_FACTOR * expected + OVERDUE_MARGIN_SECONDS):
            return None
        if expected is None:
            verdict = "and none of that method's fits has finished yet"
        else:
            verdict = f"where {duration(expected)} was expected: it may hang"
        line = f"The fit of {self._schedule.name_of(trial.fit)} has run for {duration(elapsed)}, {verdict}."
        if not trial.named_overdue:
            trial.named_overdue = True
            self._monitor.tell_once(line)
        return line

    def _next_claim(self) -> Claim:
        if pending := self._pending():
            return pending[0].claim
        fit = self._schedule.peek()
        return self._slots.claim(fit.method if fit else self._method)

    def _pending(self) -> list[_Trial]:
        return [trial for trial in self._trials.values() if trial.fit and trial.started is None]

    def _end(self, trial: str) -> _Trial:
        self._recent_demand()
        return self._trials.pop(trial)

    def _recent_demand(self) -> int:
        """The most fits that have lately been under way at once."""
        now, fits = self._clock(), sum(trial.fit is not None for trial in self._trials.values())
        while self._demand and self._demand[-1][1] <= fits:
            self._demand.pop()
        self._demand.append((now, fits))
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
