"""The built-in recipes' settings, with the papers' values as defaults. Apart, so that a driver needs no torch."""

from dataclasses import dataclass
from typing import Literal

from trainables.contract.request import RecipeError, SettingValues
from trainables.contract.settings import Settings, TimmSettings, setting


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

    def describe(self) -> list[str]:
        stem = "Hara et al., 2018" if self.stem == "hara" else "with a stem that keeps more resolution"
        summed = f"temperature {{temperature}}; positives summed {self.positives} the logarithm"
        supervised = f"the supervised contrastive loss ({summed})"
        loss = {
            "ce": "the cross-entropy",
            "simclr": "class-aware SimCLR (temperature {temperature}) on two augmented views of each sample",
            "supcon": supervised,
            "supcon+ce": f"{supervised} plus {{ce_weight}} times the cross-entropy",
        }[self.loss]
        sentences = {
            f"The network was a 3D ResNet-{{depth}} of width {{width}} ({stem}), started from random weights.": True,
            f"The loss was {loss}.": True,
            "Batches held each class equally.": self.loss != "ce",
            **dict.fromkeys(self.describe_training(), True),
            "A linear classifier was then fitted on the frozen encoder.": self.loss in ("simclr", "supcon"),
        }
        return [sentence for sentence, holds in sentences.items() if holds]

    def check_data(self, sample_shape: tuple[int, ...]) -> None:
        if len(sample_shape) != 4:
            raise RecipeError("recipe: contrastive takes volumes, but the samples are images: use recipe: curriculum")
        super().check_data(sample_shape)


@dataclass(frozen=True, kw_only=True)
class CurriculumSettings(TimmSettings):
    batch_size: int = setting(8, ge=2, le=65_536)
    augment: bool = True
    class_weights: bool = True
    model: str = "inception_resnet_v2"
    patch_size: int = setting(256, ge=8)
    patch_epochs: int = setting(25, ge=0, le=100_000)
    patches_per_image: int = setting(4, ge=1, le=64)
    finetune: Literal["head", "head-by-epochs", "all"] = "head"

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.pretrained and self.patch_epochs == 0 and self.finetune != "all":
            raise ValueError("pretrained: false with patch_epochs: 0 never trains the encoder: set finetune: all")

    @classmethod
    def unused(cls, values: SettingValues) -> set[str]:
        if values.get("finetune", cls.finetune) != "head":
            return set()
        if values.get("patch_epochs", cls.patch_epochs):
            return {"epochs"}
        of_steps = {"lr", "batch_size", "schedule", "weight_decay", "augment", "symmetries"}
        return {"epochs", "patch_size", "patches_per_image", *of_steps}

    def describe(self) -> list[str]:
        source = "pretrained weights in a local file" if self.weights else "timm's pretrained weights"
        start = source if self.pretrained else "random weights"
        patches = (
            "All layers were first trained for {patch_epochs} epochs on patches of {patch_size} pixels, "
            "{patches_per_image} an image, drawn around the lesion where one was marked."
        )
        then = " then" if self.patch_epochs else ""
        first = [f"The network was timm's {{model}}, started from {start}.", *([patches] if self.patch_epochs else [])]
        if self.finetune != "head":
            layers = "All layers were" if self.finetune == "all" else "The last layer alone was"
            whole = f"{layers}{then} trained on whole images, with the cross-entropy loss."
            return [*first, whole, *self.describe_training()]
        training = self.describe_training() if self.patch_epochs else self.describe_prediction()
        weighted = "class-weighted " if self.class_weights or self.balanced_batches else ""
        return [
            *first,
            *(sentence.replace("{epochs}", "{patch_epochs}") for sentence in training),
            f"The last layer alone was{then} fitted to whole images, as a {weighted}logistic regression.",
        ]

    def check_data(self, sample_shape: tuple[int, ...]) -> None:
        if len(sample_shape) != 3:
            raise RecipeError("recipe: curriculum takes images, but the samples are volumes: use recipe: contrastive")
        if self.patch_epochs and self.patch_size > min(sample_shape[1:]):
            raise RecipeError(
                f"patch_size is {self.patch_size}, but the prepared images' size is {min(sample_shape[1:])}: "
                "lower patch_size (the paper's is half the size)"
            )
        super().check_data(sample_shape)
