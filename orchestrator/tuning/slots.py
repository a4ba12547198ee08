"""How much of a machine each fit claims, and how many such claims the cluster can hold."""

from dataclasses import dataclass, replace

from data_prep.errors import InputError
from orchestrator.study import Resources

GPU_SHARES = (0.125, 0.25, 0.5, 1.0)  # few, because a worker is reused only for an equal claim
MEMORY_HEADROOM = 1.25
CUDA_CONTEXT_BYTES = 600 * 2**20


@dataclass(frozen=True)
class Claim:
    """What a fit asks for, or what a node has."""

    cpus: float
    gpus: float

    def holds(self, claim: "Claim") -> int:
        by_cpu = int(self.cpus / claim.cpus)
        return min(by_cpu, int(self.gpus) * int(1 / claim.gpus + 1e-9)) if claim.gpus else by_cpu


class Slots:
    def __init__(self, resources: Resources, workers: int | None) -> None:
        self._resources, self._workers = resources, workers
        self._nodes: list[Claim] = []
        self._launchable: list[Claim] = []
        self._first: Claim | None = None
        self._claims: dict[str, Claim] = {}

    @property
    def settled(self) -> bool:
        """Whether there is, or can be, a node that shows what kind of machine the fits will have."""
        return self._first is not None

    def see(self, nodes: list[Claim], launchable: list[Claim]) -> None:
        """Take note of the live nodes, and of the kinds of node that an autoscaler may add."""
        self._nodes, self._launchable = nodes, launchable
        possible = [node for node in nodes + launchable if node.cpus]
        if self.settled or not possible:
            return
        gpus = self._resources.gpus_per_fit
        first = Claim(self._resources.cpus_per_fit, any(node.gpus for node in possible) if gpus is None else gpus)
        if not self._can_be_had(first):
            offered = "; ".join(sorted({f"{node.cpus:g} CPUs and {node.gpus:g} GPUs" for node in possible}))
            raise InputError(
                f"Each fit asks for {first.cpus:g} CPUs and {first.gpus:g} GPUs, which no node has or will have "
                f"(nodes offer: {offered}). Change `resources` in the study file."
            )
        self._first = replace(first, gpus=float(first.gpus))

    def claim(self, method: str | None) -> Claim:
        assert self._first
        return self._claims.get(method or "", self._first)

    def count(self, claim: Claim) -> int:
        """How many such fits can run now."""
        return min(sum(node.holds(claim) for node in self._nodes), self._workers or 2**31)

    def admits(self, claim: Claim, live: list[Claim]) -> bool:
        if self._workers and len(live) >= self._workers:
            return False
        if any(node.holds(claim) for node in self._launchable):
            # An autoscaler adds nodes only for trials that are waiting.
            return len(live) < 2 * self.count(claim) + 4
        counts = {one: self.count(one) for one in {claim, *live}}
        return counts[claim] > 0 and sum(1 / counts[one] for one in [claim, *live] if counts[one]) <= 1 + 1e-9

    def measured(self, method: str, peak_bytes: int, card_bytes: int) -> None:
        """A method's first fits have a whole card; later ones get the share that its largest fit has needed."""
        if self._resources.gpus_per_fit is None and card_bytes:
            needed = (peak_bytes * MEMORY_HEADROOM + CUDA_CONTEXT_BYTES) / card_bytes
            share = next((share for share in GPU_SHARES if share >= needed), 1.0)
            known = self._claims.get(method)
            self._claims[method] = replace(self.claim(method), gpus=max(share, known.gpus if known else 0))

    def enlarge(self, method: str, failed: Claim, *, gpu: bool) -> bool:
        """Give a method's fits twice the card, or twice the machine. False if there is no more to give."""
        larger = replace(failed, gpus=min(1.0, 2 * failed.gpus)) if gpu else replace(failed, cpus=2 * failed.cpus)
        if larger == failed or not self._can_be_had(larger):
            return False
        known = self._claims.get(method, larger)
        self._claims[method] = Claim(max(larger.cpus, known.cpus), max(larger.gpus, known.gpus))
        return True

    def _can_be_had(self, claim: Claim) -> bool:
        return any(node.holds(claim) for node in self._nodes + self._launchable)
