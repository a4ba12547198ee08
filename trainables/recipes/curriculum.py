"""The curriculum of Tai et al. (2024): lesion patches first, then whole images."""

from torch import nn

from trainables.contract.patches import Patches
from trainables.contract.recipe import LinearProbe, Network, Recipe, Stage, Task
from trainables.networks.timm_encoder import TimmEncoder
from trainables.recipes.built_in_settings import CurriculumSettings


class Curriculum(Recipe):
    Settings = CurriculumSettings
    settings: CurriculumSettings

    def network(self, task: Task) -> Network:
        encoder = TimmEncoder(self.settings.model, task.pretrained_file, task.channels)
        return Network(encoder, nn.Linear(encoder.features, task.classes))

    def stages(self, task: Task) -> list[Stage | LinearProbe]:
        chosen = self.settings
        patches = self.stage(
            task,
            name="patches",
            epochs=chosen.patch_epochs,
            patches=Patches(chosen.patch_size, chosen.patches_per_image),
            independent_of=("epochs", "finetune", "test_flips", "ensemble"),
        )
        if chosen.finetune == "head":
            return [patches, LinearProbe(name="images", class_weights=chosen.class_weights or chosen.balanced_batches)]
        return [patches, self.stage(task, name="images", frozen_encoder=chosen.finetune != "all")]
