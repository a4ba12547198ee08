"""What follows when a job runs out of memory, or its worker dies: another try, more of the machine, or a failure."""

from collections import defaultdict

from orchestrator.errors import StudyFailed
from orchestrator.execution.batches import claim_of, claimant
from orchestrator.execution.slots import Claim
from orchestrator.execution.worker_monitor import WorkerMonitor
from orchestrator.search.fits import Fit
from orchestrator.search.schedule import Job, Schedule

DEATHS_TO_SUSPECT_MEMORY = 3
DEATHS_TO_GIVE_UP = 8
NODE_LOSSES_TO_GIVE_UP = 40  # a fit may itself be what brings nodes down
NODE_LOSS_SECONDS = 90  # a lost node is noticed within this time of its workers' deaths


class Retries:
    def __init__(self, schedule: Schedule, monitor: WorkerMonitor) -> None:
        self._schedule, self._monitor = schedule, monitor
        self._deaths: defaultdict[str, list[float]] = defaultdict(list)
        self._last_success = monitor.clock()

    def note_success(self) -> None:
        self._last_success = self._monitor.clock()

    def out_of_memory(self, job: Job, claim: Claim, *, gpu: bool) -> None:
        mend = "Lower `batch_size` or `data.size`" if isinstance(job, Fit) else "Choose a smaller model or `data.size`"
        if self._enlarge(job, claim, gpu=gpu):
            self._schedule.put_back(job)
        elif gpu:
            self._schedule.fail(job, f"Out of memory with a whole GPU. {mend}, or use a larger card.")
        else:
            self._schedule.fail(job, f"Out of memory with a node to itself. {mend}, or ask for more memory.")

    def died(self, job: Job, claim: Claim, cause: str) -> None:
        deaths, losses = self._deaths[job.key], self._monitor.node_losses
        deaths.append(self._monitor.clock())
        it = "fit" if isinstance(job, Fit) else "encoder"
        # A spot instance that is taken back, or a job's time limit, says nothing about the fit.
        unexplained = [at for at in deaths if all(abs(at - loss) > NODE_LOSS_SECONDS for loss in losses)]
        if len(unexplained) >= DEATHS_TO_GIVE_UP:
            self._schedule.fail(job, f"The {it}'s worker kept dying, most likely for want of memory.", cause)
        elif len(deaths) < NODE_LOSSES_TO_GIVE_UP:
            if deaths[-1] in unexplained and len(unexplained) % DEATHS_TO_SUSPECT_MEMORY == 0:
                self._enlarge(job, claim, gpu=False)
            self._schedule.put_back(job)
        elif self._last_success > deaths[0]:
            self._schedule.fail(job, f"The {it} kept losing its node, and may be what brings nodes down.", cause)
        else:  # every other search would go the same way, one after another
            raise StudyFailed(
                f"A fit has lost its node {len(deaths)} times, and no fit finished meanwhile. Finished fits are kept. "
                f"Run the same command on nodes that last longer.\n{cause}"
            )

    def _enlarge(self, job: Job, claim: Claim, *, gpu: bool) -> bool:
        slots = self._monitor.slots
        if enlarged := slots.enlarge(claimant(job), claim, gpu=gpu):
            who = f"A fit of {job.method}" if isinstance(job, Fit) else f"The encoder of {job.method}"
            what = "ran out of GPU memory" if gpu else "seems to have run out of memory"
            self._monitor.tell_once(f"{who} {what}: retrying with {claim_of(job, self._schedule, slots)}.")
        return enlarged
