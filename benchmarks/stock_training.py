"""One network's data and training, as a competent user writes them in PyTorch. `benchmarks.baselines` searches them."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
import pandas as pd
import torch
from PIL import Image
from safetensors.torch import load_file
from sklearn.metrics import roc_auc_score
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.data import DataLoader, Dataset, Subset, TensorDataset, WeightedRandomSampler

from benchmarks.stock_networks import ContrastiveNet, supcon_ce_loss
from trainables.devices import hardware
from trainables.kernels.kernel_guard import guard_convolutions


@dataclass(frozen=True)
class Job:
    tuned: bool
    data: Dataset
    labels: np.ndarray
    folds: np.ndarray
    method: dict[str, Any]
    seed: int

    @property
    def epochs(self) -> int:
        return self.method.get("patch_epochs", 0) + self.method["epochs"]


class Training(ABC):
    """One network, trained on all folds but the given ones and scored on the last of them."""

    network: Any

    def __init__(self, job: Job, config: dict[str, Any], *held_out: int) -> None:
        torch.manual_seed(1000 * job.seed + held_out[-1])
        self.job, self.settings, self.epoch = job, job.method | config, 0
        self.precision = hardware.describe().precision if job.tuned else "float32"
        self.train_rows = np.flatnonzero(~np.isin(job.folds, held_out))
        self.test_rows = np.flatnonzero(job.folds == held_out[-1])
        self.network = self.build()
        if self.precision == "bfloat16":
            guard_convolutions(self.network)  # unguarded, the last stages get wrong gradients on a CPU
        self.optimiser = self.adam(self.network)

    @staticmethod
    @abstractmethod
    def dataset(manifest: pd.DataFrame, labels: np.ndarray, size: int) -> Dataset: ...

    @abstractmethod
    def build(self) -> nn.Module: ...

    @abstractmethod
    def train_epoch(self) -> None: ...

    @abstractmethod
    def logits(self, samples: Tensor) -> Tensor: ...

    @property
    def sample_epochs(self) -> int:
        return self.epoch * len(self.train_rows)

    def adam(self, module: nn.Module) -> torch.optim.Adam:
        return torch.optim.Adam(module.parameters(), self.settings["lr"], fused=self.job.tuned or None)

    def step(self, loss: Tensor) -> None:
        self.optimiser.zero_grad()
        loss.backward()
        self.optimiser.step()

    def train_until(self, epoch: int) -> None:
        while self.epoch < epoch:
            self.train_epoch()
            self.epoch += 1

    @torch.no_grad()
    def auroc(self) -> float:
        """Zero for a network that diverged."""
        self.network.eval()
        with hardware.autocast(self.precision):
            logits = torch.cat([self.logits(x) for x, *_ in DataLoader(Subset(self.job.data, self.test_rows), 64)])
        if not logits.isfinite().all():
            return 0.0
        truth = np.eye(logits.shape[1])[self.job.labels[self.test_rows]]
        return float(roc_auc_score(truth, logits.double().log_softmax(dim=1)))


class Volumes(Dataset):
    def __init__(self, paths: list[str], labels: np.ndarray) -> None:
        self.paths, self.labels = paths, labels

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, row: int) -> tuple[Tensor, int]:
        voxels = nib.load(self.paths[row]).get_fdata(dtype=np.float32)
        scaled = 2 * (voxels - voxels.min()) / np.ptp(voxels) - 1
        return torch.from_numpy(np.ascontiguousarray(scaled))[None], self.labels[row]


class ContrastiveTraining(Training):
    @staticmethod
    def dataset(manifest: pd.DataFrame, labels: np.ndarray, size: int) -> Dataset:
        return Volumes(manifest["path"].tolist(), labels)

    def build(self) -> nn.Module:
        return ContrastiveNet(2, self.settings["depth"], self.settings["width"])

    def train_epoch(self) -> None:
        labels = self.job.labels[self.train_rows]
        balanced = WeightedRandomSampler(1 / np.bincount(labels)[labels], len(labels))
        self.network.train()
        for x, y in DataLoader(Subset(self.job.data, self.train_rows), self.settings["batch_size"], sampler=balanced):
            with hardware.autocast(self.precision):
                outputs = self.network(x)
            self.step(supcon_ce_loss(*outputs, y, self.settings["temperature"]))

    def logits(self, samples: Tensor) -> Tensor:
        return self.network(samples)[0]


class CurriculumTraining(Training):
    """Patches around each image's box, and then the last layer on whole images. Both are augmented."""

    @staticmethod
    def dataset(manifest: pd.DataFrame, labels: np.ndarray, size: int) -> Dataset:
        images, centres = [], []
        for row in manifest.itertuples():
            with Image.open(Path(row.path)) as image:
                images.append(np.array(image.convert("RGB").resize((size, size), Image.Resampling.BILINEAR)))
                centres.append([(row.y_min + row.y_max) / image.height, (row.x_min + row.x_max) / image.width])
        pixels = torch.from_numpy(np.stack(images)).permute(0, 3, 1, 2)
        return TensorDataset(pixels, torch.tensor(labels), torch.tensor(centres) * size / 2)

    def build(self) -> nn.Module:
        import timm

        local, classes = {"state_dict": load_file(self.settings["weights"])}, int(self.job.labels.max()) + 1
        model = timm.create_model(self.settings["model"], True, pretrained_cfg_overlay=local, num_classes=classes)
        return model.to(memory_format=torch.channels_last)

    def train_epoch(self) -> None:
        from torchvision.transforms import v2

        chosen, on_patches = self.settings, self.epoch < self.settings["patch_epochs"]
        if self.epoch == chosen["patch_epochs"]:
            self.optimiser = self.adam(self.network.requires_grad_(False).get_classifier().requires_grad_(True))
        self.network.train(on_patches)
        move = v2.RandomAffine(10, (0.1, 0.1), (0.9, 1.1), interpolation=v2.InterpolationMode.BILINEAR)
        augment = v2.Compose([move, v2.RandomChoice([v2.GaussianBlur(3), v2.RandomAdjustSharpness(2, p=1)])])
        counts = torch.tensor(np.bincount(self.job.labels[self.train_rows]))
        rows = np.tile(self.train_rows, chosen["patches_per_image"] if on_patches else 1)
        for images, y, centres in DataLoader(Subset(self.job.data, rows), chosen["batch_size"], shuffle=True):
            cut = map(self._patch, images, centres) if on_patches else images
            with hardware.autocast(self.precision):
                logits = self.logits(torch.stack([augment(one) for one in cut]))
            self.step(functional.cross_entropy(logits.float(), y, counts.sum() / counts))

    def logits(self, samples: Tensor) -> Tensor:
        mean, std = (torch.tensor(self.network.pretrained_cfg[key]).view(3, 1, 1) for key in ("mean", "std"))
        return self.network(((samples / 255 - mean) / std).contiguous(memory_format=torch.channels_last))

    def _patch(self, image: Tensor, centre: Tensor) -> Tensor:
        edge = self.settings["patch_size"]
        y, x = (centre - edge * (0.25 + torch.rand(2) / 2)).clamp(0, image.shape[1] - edge).int().tolist()
        return image[:, y : y + edge, x : x + edge]


TRAININGS: dict[str, type[Training]] = {"contrastive": ContrastiveTraining, "curriculum": CurriculumTraining}
