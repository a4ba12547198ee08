"""The settings of `finetune`. Apart, so that a driver needs no torch."""

import re
from dataclasses import dataclass
from statistics import median
from typing import Any, Literal

from trainables.contract.references import WeightsSource
from trainables.contract.request import RecipeError, SettingValues
from trainables.contract.settings import RateSchedule, TimmSettings, setting

OWN_MODEL = "resnet3d"
_PLAIN_RESNET = re.compile(r"(wide_)?resnet\d+(_2)?(\..+)?")
_IMAGE_EDGES = (96, 224)  # most published weights were trained at 224, and shrink an image 32 times


@dataclass(frozen=True, kw_only=True)
class FinetuneSettings(TimmSettings):
    left_to_data = (
        *("model", "pretrained", "acs", "input_size", "frozen", "epochs", "batch_size", "lr"),
        *("augment", "symmetries", "test_flips"),
    )

    acs: bool = False  # a timm model is made 3D
    input_size: int | None = setting(None, ge=8, le=4096)  # the longest edge that the network sees
    frozen: float = setting(0.0, ge=0, le=1)  # the share of a pretrained model's blocks, from the first
    depth: Literal[10, 18, 34, 50] = 10
    width: int = setting(8, ge=1, le=256)
    stem: Literal["hara", "gentle"] = "hara"
    schedule: RateSchedule = "one-cycle"
    weight_decay: float = setting(0.05, ge=0)
    balanced_batches: bool = True

    @classmethod
    def defaults_for(cls, edges: tuple[int, ...], cropped: bool, given: SettingValues) -> dict[str, Any]:
        volumes = len(edges) == 3
        wants_weights = given.get("pretrained") or given.get("weights")
        model = given.get("model", OWN_MODEL if volumes and not wants_weights else "resnet18")
        pretrained = given.get("pretrained", bool(wants_weights) or model != OWN_MODEL)
        # A mirrored lesion is the same lesion. Whole anatomy has sides, which a label may even name.
        symmetries = given.get("symmetries", "flips" if cropped else "none")
        return {
            "model": model,
            "pretrained": pretrained,
            "acs": volumes and model != OWN_MODEL,
            "input_size": None if volumes else median([max(edges), *_IMAGE_EDGES]),
            "frozen": 0.5 if pretrained and not volumes else 0.0,  # 2D filters have yet to adapt to a third axis
            "epochs": 15 if pretrained else 60,
            "batch_size": 16 if pretrained else 32,
            "lr": 1e-3 if pretrained else 4e-3,
            "augment": not volumes or symmetries == "none",  # warping a volume is slow, and symmetries do as much
            "symmetries": symmetries,
            "test_flips": symmetries != "none",
        }

    def weights_source(self) -> WeightsSource:
        return WeightsSource() if self.model == OWN_MODEL else super().weights_source()

    def input_edges(self, edges: tuple[int, ...]) -> tuple[int, ...]:
        """What the network sees of a sample with these edges."""
        longest = self.input_size or max(edges)
        if self.model == OWN_MODEL:  # it expects no size or shape, so a stack of a few slices keeps them all
            return tuple(min(edge, longest) for edge in edges)
        return tuple(max(1, round(edge * longest / max(edges))) for edge in edges)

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
        elif self.acs != volumes:
            raise RecipeError(f"a timm model needs acs: true for volumes and acs: false for images, not {self.acs}")
        super().check_data(sample_shape)

    def describe(self) -> list[str]:
        source = "pretrained weights in a local file" if self.weights else "timm's pretrained weights"
        network = "a 3D ResNet-{depth} of width {width}" if self.model == OWN_MODEL else "timm's {model}"
        resized = (
            "Axes were shrunk to at most" if self.model == OWN_MODEL else "Samples were resized to a longest edge of"
        )
        sentences = {
            f"The network was {network}, started from {source if self.pretrained else 'random weights'}.": True,
            "It was made 3D by ACS convolutions (Yang et al., 2021).": self.acs and self.model != OWN_MODEL,
            f"{resized} {{input_size}} pixels.": self.input_size,
            "Its first blocks (a share of {frozen}) were frozen.": self.pretrained and self.frozen,
            "The last layer started from zero, and learnt at three times the rate.": self.pretrained,
            "The loss was the cross-entropy.": True,
        }
        return [*(sentence for sentence, holds in sentences.items() if holds), *self.describe_training()]
