"""Plain supervised training, for images and volumes, from pretrained weights or from random ones."""

from dataclasses import replace

from torch import Tensor, nn

from trainables.contract.augmentation import IMAGE_AUGMENTATION, VOLUME_AUGMENTATION, Augmentation
from trainables.contract.recipe import Network, Recipe, Stage, Task
from trainables.networks.resnet3d import ResNet3d
from trainables.networks.tuned_encoder import TunedEncoder, first_blocks
from trainables.recipes.finetune_settings import OWN_MODEL, FinetuneSettings

_HEAD_RATE = 3.0  # times `lr`; the recipe's description says so in words


class QuickHead(nn.Linear):
    """Starts from zero, so as to send no noise into good weights. Under Adam, larger inputs act as a higher rate."""

    def reset_parameters(self) -> None:
        nn.init.zeros_(self.weight)
        nn.init.zeros_(self.bias)

    def forward(self, features: Tensor) -> Tensor:
        return super().forward(_HEAD_RATE * features)


class Finetune(Recipe):
    Settings = FinetuneSettings
    settings: FinetuneSettings

    def network(self, task: Task) -> Network:
        encoder = self._encoder(task)
        return Network(encoder, (QuickHead if self.settings.pretrained else nn.Linear)(encoder.features, task.classes))

    def stages(self, task: Task) -> list[Stage]:
        chosen = self.settings
        edges = chosen.input_edges(task.sample_shape[1:])
        changes = Augmentation(symmetries=chosen.symmetries, edges=edges)
        if chosen.augment:  # without the usual mirror, which is for `symmetries` to allow
            usual = VOLUME_AUGMENTATION if len(edges) == 3 else IMAGE_AUGMENTATION
            changes = replace(changes, degrees=usual.degrees, zoom=usual.zoom, shift=usual.shift)
        return [self.stage(task, augmentation=changes)]

    def _encoder(self, task: Task) -> TunedEncoder:
        chosen = self.settings
        edges = chosen.input_edges(task.sample_shape[1:])
        if chosen.model == OWN_MODEL:
            return TunedEncoder(ResNet3d((task.channels, *edges), chosen.depth, chosen.width, chosen.stem), edges, [])
        # timm takes seconds to import, in every worker.
        from trainables.networks.acs import AcsEncoder
        from trainables.networks.timm_encoder import TimmEncoder

        body = (AcsEncoder if chosen.acs else TimmEncoder)(chosen.model, task.pretrained_file, task.channels)
        return TunedEncoder(body, edges, first_blocks(body.model, chosen.frozen if chosen.pretrained else 0))
