"""Recipe files as users write them."""

import re
from pathlib import Path

from trainables.contract.references import RecipeReference

ROOT = Path(__file__).parents[2]
SHAPE = (1, 8, 8, 8)
FUNCTION = """
from torch import nn

def net(classes, channels, width=4, dropout: float = 0.1, lr=0.01):
    body = nn.Conv3d(channels, width, 3), nn.ReLU(), nn.AdaptiveAvgPool3d(1), nn.Flatten(), nn.Dropout(dropout)
    return nn.Sequential(*body, nn.Linear(width, classes))
"""
SUBCLASS = """
import os, torch
from dataclasses import dataclass
from torch import nn
from trainables.contract.recipe import *
from trainables.contract.settings import Settings

class Layer(nn.Module):
    def __init__(self):
        super().__init__()
        self.gain = torch.rand(1) + 1
    def forward(self, x):
        return {forward}

class Mine(Recipe):
    seen = 0
    def network(self, task):
        return Network(nn.Sequential(nn.Flatten(), nn.Linear(512, 4), Layer()), nn.Linear(4, {outputs}))
    def stages(self, task):
        return {stages}
    def loss(self, batch):
        self.seen += 1
        return {loss}
"""
SOUND = {
    "forward": "x",
    "outputs": "task.classes",
    "stages": "[self.stage(task, loss=self.loss)]",
    "loss": "cross_entropy(batch)",
}


def write(folder, source, name="net"):
    folder.mkdir(exist_ok=True)
    (folder / "mine.py").write_text(source)
    return RecipeReference(name, folder / "mine.py")


def from_the_manual():
    """The source of each recipe, by name."""
    page = (ROOT / "docs/own-recipes.md").read_text()
    return dict(re.findall(r"```python\n# \w+\.py:(\w+)\n(.*?)```", page, re.DOTALL))
