"""A pretrained layer and a loss of the user's own, and a plain network."""

from dataclasses import dataclass

from safetensors.torch import load_file
from torch import nn

from nestfold import LinearProbe, Network, Recipe, Settings, setting


class Smoothed(Recipe):
    @dataclass(frozen=True)
    class Settings(Settings):
        weights: str | None = None
        smoothing: float = setting(0.1, ge=0, le=1)

    def network(self, task):
        first = nn.Conv3d(task.channels, 4, 3)
        if task.pretrained_file:
            first.load_state_dict(load_file(task.pretrained_file))
        encoder = nn.Sequential(first, nn.ReLU(), nn.AdaptiveAvgPool3d(1), nn.Flatten())
        return Network(encoder=encoder, head=nn.Linear(4, task.classes))

    def stages(self, task):
        return [self.stage(task, loss=self.smoothed), LinearProbe()]

    def smoothed(self, batch):
        return nn.functional.cross_entropy(batch.logits, batch.labels, label_smoothing=self.settings.smoothing)


def linear(classes, edge=4):
    return nn.Sequential(nn.AdaptiveAvgPool3d(edge), nn.Flatten(), nn.Linear(edge**3, classes))
