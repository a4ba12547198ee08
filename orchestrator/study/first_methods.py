"""The methods and folds of a first study: the four that a referee asks for, or the papers' own."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from data_prep.survey.proposal import Setting

PAPER_VOLUMES = """\
seed: 0
label_fractions: [0.6, 0.8, 1.0]
equal_steps: false                   # 200 epochs at every fraction
baseline: supcon_ce
search: {candidates: 16, metric: auroc}
methods:                             # Bhattacharya et al., 2022
  ce: &paper
    recipe: contrastive
    loss: ce
    depth: 18
    width: 64
    epochs: 200
    batch_size: {choice: [32, 64, 128]}  # the paper settled on 128
    lr: {log: [1e-5, 1e-2]}              # and 1e-4
  ce_augmented: {<<: *paper, augment: true}
  simclr: &contrastive
    <<: *paper
    loss: simclr
    temperature: {log: [0.03, 0.5]}      # and 0.1
  supcon: {<<: *contrastive, loss: supcon}
  supcon_ce: {<<: *contrastive, loss: supcon+ce}
"""
PAPER_IMAGES = """\
seed: 0
baseline: no_curriculum
methods:                             # Tai et al., 2024
  curriculum: &paper
    recipe: curriculum
    model: inception_resnet_v2.tf_in1k
    patch_size: 256
    patch_epochs: 25
    epochs: 25
    finetune: head-by-epochs
    batch_size: 8
    lr: 1e-3
  no_curriculum: &whole_images {<<: *paper, patch_epochs: 0, finetune: all}
  resnet152: {<<: *whole_images, model: resnet152.a1h_in1k}
"""
PAPER_METHODS = {"volume": PAPER_VOLUMES, "image": PAPER_IMAGES}
PAPER_MODELS = {kind: re.findall(r"model: ([\w.]+)", text) for kind, text in PAPER_METHODS.items()}
PAPER_SPLIT = {"split": "7:1:2", "repeats": 5}  # for images: five models on one test set
_STRETCH = Setting("stretch", True, "each scan fills its sample, as in the paper")
PAPER_DATA = {
    "volume": [Setting("size", 32, "the paper's"), _STRETCH, Setting("intensity", "minmax", "the paper's")],
    "image": [Setting("size", 512, "the paper's"), _STRETCH],
}


@dataclass(frozen=True)
class Design:
    """What decides the time that a first study takes."""

    folds: Mapping[str, object]
    columns: Sequence[str] = ()
    frozen: Mapping[str, object] = field(default_factory=dict)
    network: Mapping[str, object] = field(default_factory=dict)
    candidates: int | None = None
    repeats: int = 1

    def sections(self) -> dict[str, Any]:
        methods: dict[str, object] = {
            "clinical": {"recipe": "table", "columns": list(self.columns)},
            "frozen": {"recipe": "probe", **self.frozen, "columns": list(self.columns)},
            "network": {"recipe": "finetune", **self.network},
        }
        return {
            "folds": {**self.folds, "repeats": self.repeats},
            **({"search": {"candidates": self.candidates}} if self.candidates else {}),
            "methods": methods | {"ensemble": {"recipe": "ensemble", "of": list(methods)}},
        }
