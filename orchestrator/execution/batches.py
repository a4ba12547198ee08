"""What one trial carries: a chunk of samples to encode, one fit, or many quick ones."""

from orchestrator.execution.slots import Claim, Slots
from orchestrator.search.fits import Fit
from orchestrator.search.gathering import Chunk
from orchestrator.search.pace import LONGEST_TRIAL_SECONDS, fair_share
from orchestrator.search.schedule import Job, Schedule

MOST_FITS = 500


def claimant(job: Job) -> str:
    """Whose share of a machine it gets. An encoder's needs are not those of its method's fits."""
    return f"{job.method}'s encoder" if isinstance(job, Chunk) else job.method


def is_linear_fit(job: Job, schedule: Schedule) -> bool:
    return isinstance(job, Fit) and job.method in schedule.linear


def claim_of(job: Job, schedule: Schedule, slots: Slots) -> Claim:
    return slots.claim(claimant(job), cpu_only=is_linear_fit(job, schedule))


def next_job(schedule: Schedule) -> Job | None:
    # A record may have come from a worker that was given up for dead.
    while isinstance(job := schedule.peek(), Fit) and schedule.collect(job):
        pass
    return job


def take_batch(schedule: Schedule, slots: Slots, claim: Claim) -> list[Job]:
    """The job that `next_job` has just given, and the fits that may go with it."""
    count, ready = max(slots.count(claim), 1), schedule.fits_ready
    first = schedule.take(count)
    batch = [first]
    if isinstance(first, Chunk) or (seconds := schedule.expected_seconds(first)) is None:
        return batch
    most, companions = min(fair_share(ready, seconds, count), MOST_FITS), {first.method}
    # A GPU's share is measured by the trial, so there methods do not mix.
    if first.method in schedule.linear:
        companions = {method for method in schedule.linear if slots.claim(method, cpu_only=True) == claim}
    while len(batch) + 1 <= most and isinstance(fit := next_job(schedule), Fit) and fit.method in companions:
        if (more := schedule.expected_seconds(fit)) is None or (seconds := seconds + more) > LONGEST_TRIAL_SECONDS:
            break
        batch.append(schedule.take())
    return batch
