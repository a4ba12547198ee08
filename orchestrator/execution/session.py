"""A command's Ray: started at most once, ahead of need where that saves time, and shut down as the block ends."""

from contextlib import ExitStack
from pathlib import Path

from data_prep.allocation import usable_memory
from orchestrator.execution.start import WORKER_BYTES, offered_cpus, ray_session
from orchestrator.study.schema import Resources

EARLY_MEMORY_SHARE = 0.25  # for workers, at most, while the scans are prepared


class Session(ExitStack):
    def __init__(self, address: str | None, workers: int | None, resources: Resources) -> None:
        super().__init__()
        self.address, self.workers, self._resources = address, workers, resources
        self._scratch: Path | None = None

    @property
    def started(self) -> bool:
        return self._scratch is not None

    def start(self, fits: int) -> Path:
        """Return Ray's scratch folder. Call from the main thread, while no other depends on the current folder."""
        if self._scratch is None:
            session = ray_session(self.address, self.workers, self._resources, warm_workers=self._workers_for(fits))
            self._scratch = self.enter_context(session)
        return self._scratch

    def start_early(self, fits: int) -> None:
        """Let a private Ray's workers import torch while the caller goes on. A cluster is joined only when needed."""
        if self.address is None and self._workers_for(fits) * WORKER_BYTES <= EARLY_MEMORY_SHARE * usable_memory():
            self.start(fits)

    def _workers_for(self, fits: int) -> int:
        cpus = self._resources.cpus_per_fit
        return max(1, min(self.workers or offered_cpus(cpus) // cpus, fits))
