"""The workers as the user hears of them: which devices they have, and what a study is waiting for."""

import time
from collections.abc import Callable

from orchestrator.errors import StudyFailed
from orchestrator.execution.executor import Reply
from orchestrator.execution.slots import Capacity, Claim, Slots
from orchestrator.progress import counted, duration
from orchestrator.study.schema import Resources

START_UP_SECONDS = 30  # a worker that takes longer is worth a word
LONGEST_START_UP_SECONDS = 300
WHAT_NEXT = (
    "Finished fits are kept. Mend the cluster or raise `resources.wait_minutes`, then run the same command. "
    "A cloud cluster's head costs money until `ray down`."
)


class WorkerMonitor:
    def __init__(
        self,
        resources: Resources,
        workers: int | None,
        tell: Callable[[str], None],
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self.slots, self.clock = Slots(resources, workers), clock
        self.devices: list[str] = []
        self.node_losses: list[float] = []  # by the clock
        self._tell, self._patience = tell, 60 * resources.wait_minutes
        self._told: set[str] = set()
        self._nodes_with_working_gpu: set[str] = set()
        self._last_busy = self._last_node = self._last_excused = clock()

    def note_capacity(self, capacity: Capacity) -> None:
        if self.slots.capacity.nodes.keys() - capacity.nodes.keys():
            self.node_losses.append(self.clock())
        self.slots.note_capacity(capacity)

    def note_reply(self, reply: Reply) -> None:
        self.note_busy()
        hardware = reply.hardware
        if hardware.gpu_bytes:
            self._nodes_with_working_gpu.add(reply.node)
        elif hardware.gpu_fault and reply.node in self._nodes_with_working_gpu:
            # It may be full, or admit one process at a time. That is no reason to give up the node's cards.
            self.slots.stop_packing()
            self.tell_once(
                f"A GPU of {reply.host} refused a worker, which trains on the CPU, so each fit gets a whole card "
                f"from now on. {hardware.gpu_fault}"
            )
        elif hardware.gpu_fault:
            self.slots.distrust_gpus(reply.node)
            self.tell_once(
                f"The GPU of {reply.host} cannot be used, so its fits train on the CPU. {hardware.gpu_fault}"
            )
        for warning in reply.warnings:
            self.tell_once(warning)
        if hardware.device not in self.devices:
            self._tell(f"Fits {'also ' * bool(self.devices)}run on {hardware.device}.")
            self.devices.append(hardware.device)

    def note_busy(self) -> None:
        self._last_busy = self._last_node = self._last_excused = self.clock()

    def waiting_for(self, claim: Claim) -> str | None:
        """Call while no fit runs. Raises once the study has been without a node, or a worker, for too long."""
        now, capacity = self.clock(), self.slots.capacity
        if self.slots.count(claim):
            self._last_node = now
            if capacity.other_drivers:
                self._last_excused = now
            if (stalled := now - self._last_excused) > self._patience + LONGEST_START_UP_SECONDS:
                raise StudyFailed(
                    f"No fit has started in {duration(stalled)}, though a node has {claim}. Either its workers cannot "
                    f"start, or nodes are lost as they come, or other work holds them: see `ray status`.\n{WHAT_NEXT}"
                )
            if now - self._last_busy < START_UP_SECONDS:
                return None
            return f"Waiting for a worker to start, or for other work on the cluster to free {claim}."
        if now - self._last_node > self._patience:
            raise StudyFailed(
                f"No node with {claim} came in {counted(self._patience / 60, 'minute')}. {capacity.launches}".strip()
                + f"\n{WHAT_NEXT}"
            )
        lack = "The cluster has no worker node yet" if not self.devices else "The cluster has lost its workers"
        self.tell_once(f"{lack}: waiting up to {duration(self._patience)} for one with {claim}.")
        return f"Waiting {duration(now - self._last_node)} so far for a node with {claim}. {capacity.launches}".strip()

    def tell_once(self, message: str) -> None:
        if message not in self._told:
            self._told.add(message)
            self._tell(message)
