"""How much of a machine each fit claims, and how many such claims the cluster can hold."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from data_prep.errors import InputError
from orchestrator.progress import counted
from trainables.devices.description import gpu_share_for

if TYPE_CHECKING:
    from orchestrator.study.schema import Resources


@dataclass(frozen=True)
class Claim:
    """What a fit asks for, or what a node has."""

    cpus: float
    gpus: float

    def holds(self, claim: "Claim") -> int:
        by_cpu = int(self.cpus / claim.cpus)
        return min(by_cpu, int(self.gpus) * int(1 / claim.gpus + 1e-9)) if claim.gpus else by_cpu

    def __str__(self) -> str:
        return f"{counted(self.cpus, 'CPU')} and {counted(self.gpus, 'GPU')}"


@dataclass(frozen=True)
class Capacity:
    """What a cluster has, and what it may grow to."""

    nodes: Mapping[str, Claim] = field(default_factory=dict)  # the live ones, by id
    launchable: Sequence[Claim] = ()  # the kinds of node that an autoscaler may add
    room: int = 0  # how many more it may add
    unknown_nodes_due: bool = False  # it is starting machines whose size it does not know
    launches: str = ""  # its own account of nodes that are starting or have failed to
    other_drivers: bool = False  # other programs are connected, whose work may be what fills the nodes

    @property
    def possible(self) -> list[Claim]:
        return [node for node in [*self.nodes.values(), *self.launchable] if node.cpus]


class Slots:
    def __init__(self, resources: "Resources", workers: int | None) -> None:
        self._resources, self._most = resources, workers or 2**31
        self.capacity = Capacity()
        self._on_gpus = False
        self._vetted = False
        self._nodes_without_usable_gpu: set[str] = set()
        self._packing = True
        self._cpus: dict[str, float] = {}  # by method, where they differ from the study's
        self._gpu_shares: dict[str, float] = {}

    def note_capacity(self, capacity: Capacity) -> None:
        self.capacity = capacity
        # Once on GPUs, a study waits for them: a node's loss must not hand hours of work to the head's CPUs.
        self._on_gpus = self._on_gpus or self._has_usable_gpu()
        if self._vetted or capacity.unknown_nodes_due or not capacity.possible:
            return
        self._vetted = True
        if not self._can_be_had(claim := self.claim()):
            offered = "; ".join(sorted(set(map(str, capacity.possible))))
            raise InputError(
                f"Each fit asks for {claim}, which no node has or will have (nodes offer: {offered}). "
                "Change `resources` in the study file."
            )

    def distrust_gpus(self, node: str) -> None:
        """Torch cannot use this node's GPUs. With no others in sight, fits claim CPUs alone, and so use them all."""
        self._nodes_without_usable_gpu.add(node)
        self._on_gpus = self._has_usable_gpu()

    def stop_packing(self) -> None:
        """A card has refused a process, so each fit gets a whole one."""
        self._packing = False

    def claim(self, method: str = "", *, cpu_only: bool = False) -> Claim:
        gpus, least = self._resources.gpus_per_fit, self._resources.cpus_per_fit
        if cpu_only:
            gpus = 0.0
        elif gpus is None or (self._nodes_without_usable_gpu and not self._on_gpus):
            gpus = float(self._on_gpus)
        share = gpus and (self._gpu_shares.get(method, gpus) if self._packing else 1.0)
        claim = Claim(self._cpus.get(method, least), share)
        # The node that an enlarged claim was made for may have gone.
        while claim.cpus > least and not self._can_be_had(claim) and self._can_be_had(Claim(least, share)):
            claim = Claim(claim.cpus // 2, share)
        return claim

    def count(self, claim: Claim) -> int:
        """How many such fits can run now."""
        return min(sum(node.holds(claim) for node in self.capacity.nodes.values()), self._most)

    def admits(self, claim: Claim, live: list[Claim], *, grow: bool = True) -> bool:
        """An autoscaler adds nodes only for trials that wait, so to `grow`, the nodes that it may add count as well."""
        if len(live) >= self._most or not self._reach(claim):
            return False
        if not grow and 0 < self.count(claim) <= live.count(claim):
            return False
        # All share the CPUs, and only some the cards.
        on_cpus = [Claim(one.cpus, 0) for one in [claim, *live]]
        return self._within_reach(on_cpus) and self._within_reach([one for one in [claim, *live] if one.gpus])

    def measured(self, method: str, peak_bytes: int, card_bytes: int) -> None:
        """A method's first fits have a whole card; later ones get the share that its largest fit has needed."""
        if self._resources.gpus_per_fit is None and card_bytes:
            self._gpu_shares[method] = max(gpu_share_for(peak_bytes, card_bytes), self._gpu_shares.get(method, 0))

    def enlarge(self, method: str, failed: Claim, *, gpu: bool) -> bool:
        """Give a method's fits twice the card, or twice the machine. False if there is no more to give."""
        larger = replace(failed, gpus=min(1.0, 2 * failed.gpus)) if gpu else replace(failed, cpus=2 * failed.cpus)
        if larger == failed or not self._can_be_had(larger):
            return False
        if gpu:
            self._gpu_shares[method] = max(larger.gpus, self._gpu_shares.get(method, 0))
        else:
            self._cpus[method] = max(larger.cpus, self._cpus.get(method, 0))
        return True

    def _within_reach(self, claims: list[Claim]) -> bool:
        return sum(count / reach for one, count in Counter(claims).items() if (reach := self._reach(one))) <= 1 + 1e-9

    def _reach(self, claim: Claim) -> int:
        on_a_new_node = max((node.holds(claim) for node in self.capacity.launchable), default=0)
        # A cluster that is full of the wrong kind of node swaps one, if a trial asks.
        return self.count(claim) + self.capacity.room * on_a_new_node or on_a_new_node

    def _has_usable_gpu(self) -> bool:
        live = [node for name, node in self.capacity.nodes.items() if name not in self._nodes_without_usable_gpu]
        return any(node.holds(Claim(self._resources.cpus_per_fit, 1)) for node in [*live, *self.capacity.launchable])

    def _can_be_had(self, claim: Claim) -> bool:
        return any(node.holds(claim) for node in self.capacity.possible)
