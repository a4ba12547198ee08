"""What runs fits, as the dispatcher sees it. Ray Tune is one executor; the tests have another."""

from dataclasses import dataclass
from typing import Literal, Protocol

from orchestrator.execution.slots import Capacity, Claim
from orchestrator.search.fits import Fit
from trainables.devices.description import Hardware

Outcome = Literal["idle", "kept", "error", "out_of_gpu_memory", "out_of_memory", "cannot_write"]


@dataclass(frozen=True)
class Assignment:
    claim: Claim
    fit: Fit | None = None  # none: the worker idles, so that it is still warm for the next fit
    idle_seconds: float = 0.0


@dataclass(frozen=True)
class Reply:
    """A worker's answer to an assignment."""

    node: str  # its id in the capacity
    host: str
    hardware: Hardware
    outcome: Outcome = "idle"
    message: str = ""
    peak_gpu_bytes: int = 0
    warnings: tuple[str, ...] = ()


class Work(Protocol):
    """What an executor draws on, and reports to. A trial is one assignment's run on one worker."""

    @property
    def over(self) -> bool: ...

    def survey(self, capacity: Capacity) -> None:
        """Called about once a second."""

    def assign(self, trial: str) -> Assignment | None: ...

    def started(self, trial: str) -> None: ...

    def replied(self, trial: str, reply: Reply) -> bool:
        """Whether the trial is to repeat its assignment, as an idle one may."""

    def died(self, trial: str, cause: str) -> None: ...


class Executor(Protocol):
    def capacity(self) -> Capacity: ...

    def probe(self, claim: Claim, workers: int) -> Reply | None:
        """Ask a worker with this claim about its hardware, and warm up to `workers`. None: no answer yet, ask again."""

    def run(self, work: Work) -> None:
        """Return when the work is over."""
