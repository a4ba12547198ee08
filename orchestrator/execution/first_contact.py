"""Waits for a first worker to say what it trains on, as the precision is part of every key, and then gives way."""

from collections.abc import Callable

from orchestrator.errors import StudyFailed
from orchestrator.execution.dispatch import IDLE_SECONDS_PER_SLOT, Dispatcher
from orchestrator.execution.executor import Assignment, Reply
from orchestrator.execution.slots import Capacity, Claim
from orchestrator.execution.worker_monitor import WorkerMonitor
from orchestrator.progress import Progress
from trainables.devices.description import Hardware

DEATHS_TO_GIVE_UP = 8


class FirstContact:
    """It asks with idle trials, whose workers go on to fit. On an autoscaler, the first also starts the first node."""

    def __init__(
        self,
        monitor: WorkerMonitor,
        fits: int,
        report: Callable[[Progress], None],
        begin: Callable[[Hardware], Dispatcher],
    ) -> None:
        self._monitor, self._fits, self._report, self._begin = monitor, fits, report, begin
        self._dispatcher: Dispatcher | None = None
        self._asking: dict[str, Claim] = {}
        self._deaths = 0

    @property
    def over(self) -> bool:
        return bool(self._dispatcher and self._dispatcher.over)

    def survey(self, capacity: Capacity) -> None:
        if self._dispatcher:
            return self._dispatcher.survey(capacity)
        self._monitor.note_capacity(capacity)
        claim = self._monitor.slots.claim()
        slots, waiting = self._monitor.slots.count(claim), self._monitor.waiting_for(claim)
        return self._report(Progress(nodes=len(capacity.nodes), slots=slots, waiting=waiting))

    def assign(self, trial: str) -> Assignment | None:
        if self._dispatcher:
            return self._dispatcher.assign(trial)
        claim = self._monitor.slots.claim()
        # One alone asks a GPU: of two that shared a card, the first to answer might be one that it had refused.
        most = 1 if claim.gpus else max(1, min(self._monitor.slots.count(claim), self._fits))
        if len(self._asking) >= most:
            return None
        self._asking[trial] = claim
        # Those that find no work repeat this assignment, and together must not swamp the driver.
        return Assignment(claim, idle_seconds=IDLE_SECONDS_PER_SLOT * most)

    def started(self, trial: str) -> None:
        if self._dispatcher:
            self._dispatcher.started(trial)

    def replied(self, trial: str, reply: Reply) -> bool:
        if self._dispatcher is None:
            slots = self._monitor.slots
            if reply.node not in slots.capacity.nodes:
                return True  # until a survey has seen its node
            self._monitor.note_reply(reply)
            # A node that has just come may have a GPU, which a claim of CPUs alone did not look at.
            if slots.claim().gpus > self._asking[trial].gpus:
                del self._asking[trial]
                return False
            self._dispatcher = self._begin(reply.hardware)
            self._dispatcher.adopt(self._asking)
        return self._dispatcher.replied(trial, reply)

    def died(self, trial: str, cause: str) -> None:
        if self._dispatcher:
            self._dispatcher.died(trial, cause)
        elif self._asking.pop(trial, None):
            self._deaths += 1
            if self._deaths > DEATHS_TO_GIVE_UP + len(self._asking):
                raise StudyFailed(f"No worker could be started.\n{cause}")
