"""Plain supervised training, for images and volumes, from pretrained weights or from random ones."""

from dataclasses import replace

from torch import nn

from trainables.contract.augmentation import Augmentation
from trainables.contract.recipe import Network, Recipe, Stage, Task
from trainables.networks.resnet3d import ResNet3d
from trainables.networks.tuned_encoder import TunedEncoder, first_blocks
from trainables.recipes.finetune_settings import OWN_MODEL, FinetuneSettings

# No mirror: that is for `symmetries` to allow, as a label may name a side.
_AUGMENTATION = Augmentation(degrees=10, zoom=0.1, shift=0.05)


class Finetune(Recipe):
    Settings = FinetuneSettings
    settings: FinetuneSettings

    def network(self, task: Task) -> Network:
        encoder = self._encoder(task)
        head = nn.Linear(encoder.features, task.classes)
        if self.settings.pretrained:  # a random head would send noise into good weights
            nn.init.zeros_(head.weight)
        return Network(encoder, head)

    def stages(self, task: Task) -> list[Stage]:
        chosen = self.settings
        changes = _AUGMENTATION if chosen.augment else Augmentation()
        edges = chosen.input_edges(task.sample_shape[1:])
        return [self.stage(task, augmentation=replace(changes, symmetries=chosen.symmetries, edges=edges))]

    def _encoder(self, task: Task) -> TunedEncoder:
        chosen = self.settings
        edges = chosen.input_edges(task.sample_shape[1:])
        if chosen.model == OWN_MODEL:
            return TunedEncoder(ResNet3d((task.channels, *edges), chosen.depth, chosen.width, chosen.stem), edges, [])
        # timm takes seconds to import, in every worker.
        from trainables.networks.acs import AcsEncoder
        from trainables.networks.timm_encoder import TimmEncoder

        body = (AcsEncoder if len(edges) == 3 else TimmEncoder)(chosen.model, task.pretrained_file, task.channels)
        return TunedEncoder(body, edges, first_blocks(body.model, chosen.frozen if chosen.pretrained else 0))
