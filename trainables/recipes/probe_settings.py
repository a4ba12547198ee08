"""The settings of `probe`. Apart, so that a driver needs no torch."""

from dataclasses import dataclass
from typing import Any, ClassVar

from trainables.contract.linear import LinearSettings
from trainables.contract.references import WeightsSource
from trainables.contract.request import SettingValues
from trainables.contract.settings import setting

SMALL_SIZE, SLAB_SIZE, USUAL_SIZE = 112, 168, 224


@dataclass(frozen=True, kw_only=True)
class ProbeSettings(LinearSettings):
    left_to_data: ClassVar[tuple[str, ...]] = ("centred",)

    model: str = "vit_small_patch14_dinov2.lvd142m"
    pretrained: bool = True
    weights: str | None = None
    size: int | None = setting(None, ge=16, le=2048)  # the longest edge that the model sees
    slices: int = setting(1, ge=1, le=256)  # pictures across each axis of a volume
    centred: bool = False  # the lesion is at the sample's centre, so what is near it counts for more

    def __post_init__(self) -> None:
        if self.weights is not None and not self.pretrained:
            raise ValueError("pretrained: false asks for a random start, but weights names a file: remove one")

    @classmethod
    def defaults_for(cls, edges: tuple[int, ...], cropped: bool, given: SettingValues) -> dict[str, Any]:
        return {"centred": cropped}

    def weights_source(self) -> WeightsSource:
        local = super().weights_source().local
        return WeightsSource(local, self.model, download=self.pretrained and local is None)

    def size_for(self, edges: tuple[int, ...]) -> int:
        return self.size or (SLAB_SIZE if len(edges) == 3 else min(max(SMALL_SIZE, *edges), USUAL_SIZE))

    def describe(self) -> list[str]:
        source = "pretrained weights from a local file" if self.weights else "timm's pretrained weights"
        size = "about {size} pixels"
        if not self.size:
            size = f"{SMALL_SIZE} to {USUAL_SIZE} pixels (or the model's only size)"
        weighted = ", weighted towards the sample's centre," * self.centred
        return [
            f"The encoder was timm's {{model}}, frozen, with {source if self.pretrained else 'fixed random weights'}.",
            f"It saw each image, or up to {{slices}} stacks of three slabs across each axis of a volume, at {size}.",
            f"Features were the mean and the standard deviation over positions{weighted} of its last feature map "
            "and an earlier one.",
            *self.describe_head(),
        ]
