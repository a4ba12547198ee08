"""The settings that recipes share. No torch here, so that a driver need not import it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Literal

from trainables.contract.references import WeightsSource
from trainables.contract.request import RecipeError

RateSchedule = Literal["constant", "cosine", "one-cycle"]
Symmetries = Literal["none", "flips", "all"]


def setting(default: Any, **bounds: float) -> Any:
    """A setting with bounds (`ge`, `gt`, `le`) that study files are held to."""
    return field(default=default, metadata=bounds)


@dataclass(frozen=True, kw_only=True)
class RecipeSettings:
    """What the driver may ask of any recipe. Its subclasses say what kind of work a method is."""

    # Ranges, as a study file writes them, for settings that the study leaves out.
    default_ranges: ClassVar[Mapping[str, Mapping[str, Any]]] = {}
    # Settings whose defaults `defaults_for` gives, once the manifest has been read.
    left_to_data: ClassVar[tuple[str, ...]] = ()

    @classmethod
    def defaults_for(cls, edges: tuple[int, ...], cropped: bool, given: Mapping[str, Any]) -> dict[str, Any]:
        """A value for each of `left_to_data`, from what the samples are and the settings that the study gives."""
        return {}

    @classmethod
    def unused(cls, values: Mapping[str, Any]) -> set[str]:
        """The settings that a built-in recipe ignores, given these values."""
        return set()

    def check_data(self, sample_shape: tuple[int, ...]) -> None:
        """Raise RecipeError if the recipe cannot take samples of this shape, (channels, *edges)."""

    def describe(self) -> list[str]:
        """Sentences for a paper's Methods, in which `{lr}` becomes that setting's value or searched range."""
        return ["The model was defined by the authors' own code."]

    def weights_source(self) -> WeightsSource:
        """What fits start from: the file that a setting called `weights` names, if there is one."""
        named = getattr(self, "weights", None)
        return WeightsSource(Path(named) if isinstance(named, str) else None)


@dataclass(frozen=True, kw_only=True)
class Settings(RecipeSettings):
    """What every recipe that trains a network has. Subclass it to add settings or to change a default."""

    epochs: int = setting(25, ge=1, le=100_000)
    batch_size: int = setting(32, ge=2, le=65_536)
    lr: float = setting(1e-3, gt=0)
    schedule: RateSchedule = "constant"
    weight_decay: float = setting(0.0, ge=0)
    augment: bool = False
    symmetries: Symmetries = "none"
    class_weights: bool = False
    balanced_batches: bool = False
    test_flips: bool = False
    ensemble: int = setting(1, ge=1, le=32)

    def __post_init__(self) -> None:
        if self.class_weights and self.balanced_batches:
            raise ValueError("class_weights and balanced_batches each undo the imbalance: set one of them to false")

    def check_data(self, sample_shape: tuple[int, ...]) -> None:
        if self.symmetries == "all" and len(set(sample_shape[1:])) == len(sample_shape[1:]):
            raise RecipeError(
                f"symmetries: all swaps axes that are alike, but the samples' edges are {sample_shape[1:]}: use flips"
            )

    def describe(self) -> list[str]:
        own = "The network was defined by the authors' own code, which may override the training settings that follow."
        return [own, *self.describe_training()]

    def describe_training(self) -> list[str]:
        """What the settings that all recipes share ask for."""
        optimiser = "AdamW (weight decay {weight_decay})" if self.weight_decay else "Adam"
        sentences = {
            f"Training ran for {{epochs}} epochs with {optimiser}, at a learning rate of {{lr}} "
            "({schedule} schedule) and a batch size of {batch_size}.": True,
            "Training samples were randomly augmented.": self.augment,
            "Training samples were randomly flipped along every axis.": self.symmetries != "none",
            "Axes of equal size and spacing were also randomly swapped.": self.symmetries == "all",
            "The cross-entropy was weighted inversely to the classes' shares of the training set.": self.class_weights,
            "Batches held each class equally.": self.balanced_batches,
        }
        return [sentence for sentence, holds in sentences.items() if holds] + self.describe_prediction()

    def describe_prediction(self) -> list[str]:
        sentences = {
            "Predictions were averaged over flips of each test sample.": self.test_flips,
            "Each model was an ensemble of {ensemble} such networks.": self.ensemble > 1,
        }
        return [sentence for sentence, holds in sentences.items() if holds]


@dataclass(frozen=True, kw_only=True)
class TimmSettings(Settings):
    """For a recipe built on a timm model. The model's weights arrive as `task.pretrained_file`."""

    model: str = "resnet18"
    pretrained: bool = True
    weights: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.weights is not None and not self.pretrained:
            raise ValueError("pretrained: false asks for a random start, but weights names a file: remove one")

    def weights_source(self) -> WeightsSource:
        local = super().weights_source().local
        return WeightsSource(local, self.model, download=self.pretrained and local is None)
