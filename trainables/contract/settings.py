"""Settings, with the papers' values as defaults. No torch here, so that a driver need not import it."""

from dataclasses import dataclass, field
from typing import Any, Literal

from trainables.contract.request import RecipeError

Schedule = Literal["constant", "cosine", "one-cycle"]
Symmetries = Literal["none", "flips", "all"]


def setting(default: Any, **bounds: float) -> Any:
    """A setting with bounds (`ge`, `gt`, `le`) that study files are held to."""
    return field(default=default, metadata=bounds)


@dataclass(frozen=True, kw_only=True)
class Settings:
    """What every recipe has. Subclass it to add settings or to change a default."""

    epochs: int = setting(25, ge=1, le=100_000)
    batch_size: int = setting(32, ge=2, le=65_536)
    lr: float = setting(1e-3, gt=0)
    schedule: Schedule = "constant"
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
        """Raise RecipeError if the recipe cannot take samples of this shape, (channels, *edges)."""
        if self.symmetries == "all" and len(set(sample_shape[1:])) > 1:
            raise RecipeError(f"symmetries: all swaps axes, but the samples' edges are {sample_shape[1:]}: use flips")


@dataclass(frozen=True, kw_only=True)
class ContrastiveSettings(Settings):
    epochs: int = setting(200, ge=1, le=100_000)
    batch_size: int = setting(128, ge=2, le=65_536)
    lr: float = setting(1e-4, gt=0)
    loss: Literal["ce", "simclr", "supcon", "supcon+ce"] = "supcon+ce"
    temperature: float = setting(0.1, gt=0)
    positives: Literal["inside", "outside"] = "inside"
    ce_weight: float = setting(1.0, gt=0)
    depth: Literal[10, 18, 34, 50] = 18
    width: int = setting(64, ge=1, le=256)
    stem: Literal["hara", "gentle"] = "hara"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.loss == "supcon+ce" and self.class_weights:
            raise ValueError("loss: supcon+ce trains on balanced batches already: set class_weights to false")
        if self.loss.startswith("supcon") and self.batch_size < 4:
            raise ValueError(f"loss: {self.loss} needs pairs of each class, so a batch_size of 4 or more")

    def check_data(self, sample_shape: tuple[int, ...]) -> None:
        if len(sample_shape) != 4:
            raise RecipeError("recipe: contrastive takes volumes, but the samples are images: use recipe: curriculum")
        super().check_data(sample_shape)


@dataclass(frozen=True, kw_only=True)
class CurriculumSettings(Settings):
    batch_size: int = setting(8, ge=2, le=65_536)
    augment: bool = True
    class_weights: bool = True
    model: str = "inception_resnet_v2"
    pretrained: bool = True
    weights: str | None = None
    patch_size: int = setting(256, ge=8)
    patch_epochs: int = setting(25, ge=0, le=100_000)
    patches_per_image: int = setting(4, ge=1, le=64)
    finetune: Literal["head", "all"] = "head"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.weights is not None and not self.pretrained:
            raise ValueError("pretrained: false asks for a random start, but weights names a file: remove one")
        if not self.pretrained and self.patch_epochs == 0 and self.finetune == "head":
            raise ValueError("pretrained: false with patch_epochs: 0 never trains the encoder: set finetune: all")

    def check_data(self, sample_shape: tuple[int, ...]) -> None:
        if len(sample_shape) != 3:
            raise RecipeError("recipe: curriculum takes images, but the samples are volumes: use recipe: contrastive")
        if self.patch_epochs and self.patch_size > min(sample_shape[1:]):
            raise RecipeError(
                f"patch_size is {self.patch_size}, but the prepared images' size is {min(sample_shape[1:])}: "
                "lower patch_size (the paper's is half the size)"
            )
        super().check_data(sample_shape)
