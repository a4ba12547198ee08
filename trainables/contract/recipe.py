"""The contract that built-in and users' recipes share: a network, and the stages that train it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

from torch import Tensor, nn
from torch.nn import functional

from trainables.contract import settings
from trainables.contract.augmentation import IMAGE_AUGMENTATION, VOLUME_AUGMENTATION, Augmentation
from trainables.contract.patches import Patches


@dataclass(frozen=True)
class Task:
    """All that a recipe learns about the data. Samples reach its network as float32 in [-1, 1]."""

    classes: int
    sample_shape: tuple[int, ...]  # (channels, *edges)
    pretrained_file: Path | None = None  # None when saved weights are about to be loaded

    @property
    def channels(self) -> int:
        return self.sample_shape[0]


class Network(nn.Module):
    """An encoder from samples to features, a head from features to logits, and any parts that only a loss uses."""

    def __init__(self, encoder: nn.Module, head: nn.Module, **parts: nn.Module) -> None:
        super().__init__()
        self.encoder = encoder
        self.head = head
        for name, part in parts.items():
            self.add_module(name, part)

    def forward(self, samples: Tensor) -> Tensor:
        return self.head(self.encoder(samples))


@dataclass(frozen=True)
class Batch:
    """What a loss is given, in float32. With several views, rows are the first view of every sample, then the next."""

    network: Any  # the Network, for its extra parts
    features: Tensor
    logits: Tensor
    labels: Tensor
    class_weights: Tensor | None  # from the training rows, if the stage asks for them


def cross_entropy(batch: Batch) -> Tensor:
    """The mean over samples, each multiplied by its class's weight where the stage has class weights."""
    return functional.cross_entropy(batch.logits, batch.labels, batch.class_weights, reduction="none").mean()


@dataclass(frozen=True, kw_only=True)
class Stage:
    """Some epochs of Adam, with a fresh optimiser."""

    name: str
    epochs: int
    batch_size: int
    lr: float
    loss: Callable[[Batch], Tensor] = cross_entropy
    schedule: settings.RateSchedule = "constant"
    weight_decay: float = 0.0
    augmentation: Augmentation | None = None
    views: int = 1  # separately augmented copies of each sample, all in one forward pass
    patches: Patches | None = None
    class_weights: bool = False
    balanced_batches: bool = False
    frozen_encoder: bool = False  # batch-norm statistics too
    # Settings that change neither the network's start, this stage nor an earlier one.
    # Candidates that differ only in these train the stage once.
    independent_of: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class LinearProbe:
    """Solves for a linear head on the frozen encoder's features. It converges whatever the budget."""

    name: str = "head"
    class_weights: bool = False


class Recipe(ABC):
    """Subclass this: define `network`, and `stages` for a new loss or more than one stage."""

    Settings: ClassVar[type[settings.Settings]] = settings.Settings

    def __init__(self, settings: Any) -> None:
        self.settings = settings

    @abstractmethod
    def network(self, task: Task) -> nn.Module:
        """A `Network`, or any module from samples to logits."""

    def stages(self, task: Task) -> Sequence[Stage | LinearProbe]:
        return [self.stage(task)]

    def stage(self, task: Task, **changes: Any) -> Stage:
        """The cross-entropy stage that the common settings describe, with any of its fields changed."""
        chosen = self.settings
        usual = VOLUME_AUGMENTATION if len(task.sample_shape) == 4 else IMAGE_AUGMENTATION
        augmentation = replace(usual if chosen.augment else Augmentation(), symmetries=chosen.symmetries)
        stage = Stage(
            name="train",
            epochs=chosen.epochs,
            batch_size=chosen.batch_size,
            lr=chosen.lr,
            schedule=chosen.schedule,
            weight_decay=chosen.weight_decay,
            augmentation=None if augmentation == Augmentation() else augmentation,
            class_weights=chosen.class_weights,
            balanced_batches=chosen.balanced_batches,
        )
        return replace(stage, **changes)
