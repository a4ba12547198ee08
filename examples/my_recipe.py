"""A small network for volumes or images, with focal loss. In a study file: `recipe: my_recipe.py:Focal`."""

from dataclasses import dataclass

from torch import nn

from nestfold import Network, Recipe, Settings, setting


class Focal(Recipe):
    @dataclass(frozen=True)
    class Settings(Settings):
        width: int = setting(8, ge=1)
        gamma: float = setting(2.0, ge=0)

    def network(self, task):
        volumes = len(task.sample_shape) == 4
        conv, pool = (nn.Conv3d, nn.AdaptiveAvgPool3d) if volumes else (nn.Conv2d, nn.AdaptiveAvgPool2d)
        layers, inputs = [], task.channels
        for outputs in (self.settings.width, 2 * self.settings.width, 4 * self.settings.width):
            layers += [conv(inputs, outputs, 3, stride=2, padding=1), nn.GroupNorm(1, outputs), nn.ReLU()]
            inputs = outputs
        return Network(encoder=nn.Sequential(*layers, pool(1), nn.Flatten()), head=nn.Linear(inputs, task.classes))

    def stages(self, task):
        return [self.stage(task, loss=self.focal_loss)]

    def focal_loss(self, batch):
        surprise = nn.functional.cross_entropy(batch.logits, batch.labels, reduction="none")
        doubt = (1 - (-surprise).exp()).clamp(min=1e-6)
        weights = 1 if batch.class_weights is None else batch.class_weights[batch.labels]
        return (weights * doubt**self.settings.gamma * surprise).mean()
