"""What passes between the dispatcher and an executor, which runs trials. Ray Tune is one; the tests have another."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, Protocol

import numpy as np

from orchestrator.execution.slots import Capacity, Claim
from trainables.devices.description import Hardware

if TYPE_CHECKING:  # a worker has no need of the search
    from orchestrator.search.schedule import Job

Outcome = Literal["idle", "kept", "error", "out_of_gpu_memory", "out_of_memory", "cannot_write"]


@dataclass(frozen=True)
class Assignment:
    claim: Claim
    jobs: tuple["Job", ...] = ()  # one chunk, or fits. With none the worker idles, so that it stays warm
    idle_seconds: float = 0.0


@dataclass(frozen=True)
class Reply:
    """A worker's answer to an assignment. The outcome is that of the last job that it began: all before were kept."""

    node: str  # its id in the capacity
    host: str
    hardware: Hardware
    outcome: Outcome = "idle"
    message: str = ""
    peak_gpu_bytes: int = 0
    warnings: tuple[str, ...] = ()
    not_begun: int = 0  # it stops at a job that fails, and once it has run much longer than a trial should
    encoded: Mapping[str, np.ndarray] = field(default_factory=dict)  # a chunk's features
    seconds: float = 0.0  # that the chunk took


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
