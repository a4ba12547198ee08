"""The five methods of Bhattacharya et al. (2022) on a 3D ResNet."""

from dataclasses import replace

from torch import Tensor, nn

from trainables.contract.augmentation import VOLUME_AUGMENTATION
from trainables.contract.recipe import Batch, LinearProbe, Network, Recipe, Stage, Task, cross_entropy
from trainables.networks.resnet3d import ResNet3d
from trainables.recipes.built_in_settings import ContrastiveSettings
from trainables.recipes.losses import class_aware_simclr, supervised_contrastive

_PROJECTION = 128


class Contrastive(Recipe):
    Settings = ContrastiveSettings
    settings: ContrastiveSettings

    def network(self, task: Task) -> Network:
        encoder = ResNet3d(task.sample_shape, self.settings.depth, self.settings.width, self.settings.stem)
        network = Network(encoder, nn.Linear(encoder.features, task.classes))
        if self.settings.loss != "ce":  # built last, so that all five methods start from the same encoder and head
            layers = nn.Linear(encoder.features, _PROJECTION), nn.ReLU(), nn.Linear(_PROJECTION, _PROJECTION)
            network.projection = nn.Sequential(*layers)
        return network

    def stages(self, task: Task) -> list[Stage | LinearProbe]:
        if self.settings.loss == "ce":
            return [self.stage(task)]
        stage = self.stage(task, loss=self._loss, balanced_batches=True, class_weights=False)
        if self.settings.loss == "supcon+ce":
            return [stage]
        if self.settings.loss == "simclr":  # without augmentation the two views would be one
            augmentation = replace(VOLUME_AUGMENTATION, symmetries=self.settings.symmetries)
            stage = replace(stage, views=2, augmentation=augmentation)
        return [stage, LinearProbe(class_weights=self.settings.class_weights or self.settings.balanced_batches)]

    def _loss(self, batch: Batch) -> Tensor:
        chosen = self.settings
        projections = batch.network.projection(batch.features)
        if chosen.loss == "simclr":
            return class_aware_simclr(projections, batch.labels, chosen.temperature)
        outside = chosen.positives == "outside"
        loss = supervised_contrastive(projections, batch.labels, chosen.temperature, outside=outside)
        return loss + chosen.ce_weight * cross_entropy(batch) if chosen.loss == "supcon+ce" else loss
