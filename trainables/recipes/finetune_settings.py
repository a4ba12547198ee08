"""The settings of `finetune`. Apart, so that a driver needs no torch."""

import re
from dataclasses import dataclass
from typing import Any, Literal

from trainables.contract.references import WeightsSource
from trainables.contract.request import RecipeError, SettingValues
from trainables.contract.settings import RateSchedule, TimmSettings, setting

OWN_MODEL = "resnet3d"
_PLAIN_RESNET = re.compile(r"(wide_)?resnet\d+(_2)?(\..+)?")
_USUAL_IMAGE_EDGE = 224  # what most published weights were trained at


@dataclass(frozen=True, kw_only=True)
class FinetuneSettings(TimmSettings):
    left_to_data = ("model", "pretrained", "input_size", "epochs", "lr", "test_flips")

    input_size: int | None = setting(None, ge=8, le=4096)
    frozen: float = setting(0.3, ge=0, le=1)
    depth: Literal[10, 18, 34, 50] = 10
    width: int = setting(8, ge=1, le=256)
    stem: Literal["hara", "gentle"] = "hara"
    batch_size: int = setting(16, ge=2, le=65_536)
    schedule: RateSchedule = "one-cycle"
    weight_decay: float = setting(0.05, ge=0)
    augment: bool = True
    balanced_batches: bool = True

    @classmethod
    def defaults_for(cls, edges: tuple[int, ...], cropped: bool, given: SettingValues) -> dict[str, Any]:
        volumes = len(edges) == 3
        wants_weights = given.get("pretrained") or given.get("weights")
        model = given.get("model", OWN_MODEL if volumes and not wants_weights else "resnet18")
        pretrained = given.get("pretrained", model != OWN_MODEL)
        return {
            "model": model,
            "pretrained": pretrained,
            "input_size": None if volumes or max(edges) <= _USUAL_IMAGE_EDGE else _USUAL_IMAGE_EDGE,
            "epochs": 15 if pretrained else 60,
            "lr": 1e-3 if pretrained else 4e-3,
            "test_flips": given.get("symmetries", "none") != "none",
        }

    def weights_source(self) -> WeightsSource:
        return WeightsSource() if self.model == OWN_MODEL else super().weights_source()

    def input_edges(self, edges: tuple[int, ...]) -> tuple[int, ...]:
        """What the network sees of a sample with these edges."""
        scale = (self.input_size or max(edges)) / max(edges)
        return tuple(max(1, round(edge * scale)) for edge in edges)

    def check_data(self, sample_shape: tuple[int, ...]) -> None:
        volumes = len(sample_shape) == 4
        own = [name for name in ("depth", "width", "stem") if getattr(self, name) != getattr(FinetuneSettings, name)]
        if self.model == OWN_MODEL:
            if not volumes:
                raise RecipeError(f"model: {OWN_MODEL} takes volumes, but the samples are images: name a timm model")
            if self.pretrained:
                raise RecipeError(f"model: {OWN_MODEL} has no pretrained weights: use resnet18, or pretrained: false")
        elif own:
            raise RecipeError(f"{own[0]} shapes model: {OWN_MODEL} only, and the model is {self.model}: remove it")
        elif volumes and not _PLAIN_RESNET.fullmatch(self.model):
            raise RecipeError(
                f"model: {self.model} cannot be made 3D. For volumes use {OWN_MODEL} or one of timm's plain ResNets, "
                "such as resnet18 or resnet50. recipe: probe takes any timm model"
            )
        super().check_data(sample_shape)

    def describe(self) -> list[str]:
        source = "pretrained weights in a local file" if self.weights else "timm's pretrained weights"
        network = "a 3D ResNet-{depth} of width {width}" if self.model == OWN_MODEL else "timm's {model}"
        sentences = {
            f"The network was {network}, started from {source if self.pretrained else 'random weights'}.": True,
            "Samples were resized to {input_size} along their longest edge.": self.input_size,
            "The first blocks, a share of {frozen} of all, were frozen.": self.pretrained and self.frozen,
            "The loss was the cross-entropy.": True,
        }
        return [*(sentence for sentence, holds in sentences.items() if holds), *self.describe_training()]
