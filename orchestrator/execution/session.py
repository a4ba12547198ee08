"""A command's Ray: started at most once, ahead of need where that saves time, and shut down as the block ends."""

from contextlib import ExitStack
from pathlib import Path

from data_prep.allocation import usable_memory
from orchestrator.execution.start import WORKER_BYTES, offered_cpus, ray_session
from orchestrator.execution.warm_up import warm_up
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

    def start(self) -> Path:
        """Return Ray's scratch folder. Call from the main thread, while no other depends on the current folder."""
        if self._scratch is None:
            self._scratch = self.enter_context(ray_session(self.address, self.workers, self._resources, lean=True))
        return self._scratch

    def start_early(self, fits: int) -> None:
        """Let a private Ray's workers import torch while the caller goes on. A cluster's nodes may cost money."""
        cpus = self._resources.cpus_per_fit
        workers = min(self.workers or offered_cpus(cpus) // cpus, fits)
        if self.address is not None or workers * WORKER_BYTES > EARLY_MEMORY_SHARE * usable_memory():
            return
        self.start()
        import ray

        # A worker that has run without a GPU is not given one later.
        if self._resources.gpus_per_fit == 0 or "GPU" not in ray.cluster_resources():
            task = ray.remote(num_cpus=cpus, max_retries=0)(warm_up)
            for _ in range(workers):
                task.remote()
