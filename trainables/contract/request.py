"""What goes into a fit and what comes out. No torch here, so that a driver need not import it."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Protocol, TypedDict

import numpy as np

from trainables.contract.references import RecipeReference, WeightsFile
from trainables.contract.trace import Trace
from trainables.devices.description import Precision

SettingValues = Mapping[str, Any]  # by name, as a study file gives them; each recipe has names of its own


@dataclass(frozen=True)
class Part:
    """What sets one model of an average apart from the others. The fields are `FitRequest`'s."""

    seed: int
    train: np.ndarray
    labels: np.ndarray
    lesions: Sequence[Sequence[Sequence[float]]]
    lineage: str
    labelled: np.ndarray | None


@dataclass(frozen=True)
class FitRequest:
    """One fit. It names held-out rows, and holds neither their labels nor their marks."""

    recipe: RecipeReference
    settings: SettingValues
    budget: float  # the share of every stage's epochs
    precision: Precision
    seed: int
    classes: int
    train: np.ndarray  # rows of the pixel array
    labels: np.ndarray  # class numbers of those rows
    lesions: Sequence[Sequence[Sequence[float]]]  # boxes (x_min, y_min, x_max, y_max) of those rows
    held_out: Sequence[np.ndarray]  # groups of rows; no group's predictions depend on another group
    keep_model: bool = False  # also return weights, embeddings and Grad-CAM maps
    pretrained: WeightsFile | None = None  # what `catalogue.pretrained_file` gave
    lineage: str = ""  # hashes all that decides training, except settings and budget; names snapshots
    # For a label fraction that trains as long as all labels would: of the rows that all labels give, which are `train`.
    labelled: np.ndarray | None = None
    trained_again: bool = False  # a later fit may repeat this training, so its end is worth a snapshot
    proportions: tuple[float, ...] = ()  # a voxel's edges, where they differ
    # Arrays of the whole cohort that the fit reads besides the pixels, by name: .npy files with a row a sample.
    arrays: Mapping[str, Path] = field(default_factory=dict)
    # The fit's model is then the mean, in log-odds, of these models, which together train on `train`.
    parts: Sequence[Part] = ()
    keep_weights: bool = True  # false: a kept model that nothing can save returns none
    watched: str = ""  # hashes the held-out pixels, where they are also predicted during training
    trace_name: str = ""  # under which a watched fit leaves its trace so far among the snapshots

    def of_each_model(self) -> list["FitRequest"]:
        return [replace(self, **vars(part), parts=(), trained_again=True) for part in self.parts] or [self]


class EpochLoss(TypedDict):
    stage: str
    epoch: int  # from 1
    loss: float


Curve = list[EpochLoss]


@dataclass(frozen=True)
class FitResult:
    probabilities: np.ndarray  # float32 (held-out rows, classes), group after group
    curve: Curve
    weights: bytes | None = None  # safetensors, without the tensors that are still the pretrained file's
    embeddings: np.ndarray | None = None  # float16 (held-out rows, features)
    gradcam: np.ndarray | None = None  # float16 (held-out rows, *coarse map), for the predicted class
    part_weights: Sequence[bytes] = ()  # of each model of an average, in place of `weights`
    trace: Trace | None = None


class Snapshots(Protocol):
    """Training states kept to save work. Any may vanish at any time, and none changes a result."""

    def load(self, name: str) -> bytes | None: ...

    def save(self, name: str, content: bytes) -> None: ...


def snapshot_prefix(lineage: str) -> str:
    """How the names of a lineage's snapshots begin."""
    return hashlib.sha256(lineage.encode()).hexdigest()[:16]


class Diverged(Exception):
    """The loss or the predictions stopped being finite."""


class RecipeError(Exception):
    """A user's mistake in naming or writing a recipe, or in its settings or weights."""
