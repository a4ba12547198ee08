"""Times one fit three ways, taking turns in fresh processes: stock PyTorch, tuned PyTorch, and nestfold.

    python -m benchmarks.fit [CASE ...] [--repeats N] [--threads N] [--data pixels.npy]

Needs torch and timm alone, and uses a GPU if there is one. Each side builds its network, trains it and predicts two
held-out samples; imports and one warm-up fit of two samples are not timed. Weights start at random, which costs the
same as pretrained ones.
"""

import argparse
import json
import resource
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.data import DataLoader, Dataset

from benchmarks.stock_networks import ContrastiveNet, supcon_ce_loss
from trainables.contract.references import RecipeReference
from trainables.contract.request import FitRequest
from trainables.devices import hardware
from trainables.training.fit import run_fit

SIDES = ("stock", "tuned", "ours")
HELD_OUT = 2


@dataclass(frozen=True)
class Case:
    recipe: str
    samples: int
    size: int
    settings: dict[str, Any]

    @property
    def sample_shape(self) -> tuple[int, ...]:
        return (1, *[self.size] * 3) if self.recipe == "contrastive" else (3, self.size, self.size)


def volumes(samples: int, size: int, depth: int, width: int, batch_size: int, epochs: int = 1) -> Case:
    settings = {"depth": depth, "width": width, "batch_size": batch_size, "epochs": epochs}
    return Case("contrastive", samples, size, settings)


def images(samples: int, size: int, model: str) -> Case:
    settings = {"model": model, "pretrained": False, "patch_size": size // 2, "patch_epochs": 2, "epochs": 2}
    return Case("curriculum", samples, size, settings | {"batch_size": 8, "finetune": "head-by-epochs"})


CASES = {
    "paper-epoch": volumes(256, 32, depth=18, width=64, batch_size=128),
    "curriculum": images(24, 512, "inception_resnet_v2"),
    "reduced-28": volumes(128, 28, depth=10, width=16, batch_size=32, epochs=3),
    "reduced-32": volumes(128, 32, depth=10, width=16, batch_size=64, epochs=3),
    "batch-16": volumes(96, 32, depth=18, width=64, batch_size=16),
    "size-64": volumes(32, 64, depth=18, width=32, batch_size=16),
    "depth-34": volumes(64, 32, depth=34, width=64, batch_size=32),
    "depth-50": volumes(64, 32, depth=50, width=64, batch_size=32),
    "samples-4000": volumes(4000, 28, depth=10, width=8, batch_size=64),
    "resnet18": images(24, 256, "resnet18"),
    "efficientnet": images(24, 256, "efficientnet_b0"),
    "convnext": images(24, 256, "convnext_atto"),
}
DEFAULT_CASES = ("paper-epoch", "curriculum", "reduced-28", "reduced-32")


class Baseline:
    """Stock is float32 with the default Adam. Tuned adds autocast, fused Adam and, for images, channels-last."""

    def __init__(self, tuned: bool) -> None:
        self.device, self.tuned = hardware.device(), tuned
        self.precision = hardware.describe().precision if tuned else "float32"
        torch.backends.cudnn.benchmark = tuned

    def __call__(self, case: Case, pixels: np.ndarray, labels: np.ndarray) -> None:
        fit = self._contrastive if case.recipe == "contrastive" else self._curriculum
        model, held_out = fit(case, pixels, torch.from_numpy(labels))
        with torch.no_grad(), hardware.autocast(self.precision):
            model.eval()(held_out.to(self.device))

    def _contrastive(self, case: Case, pixels: np.ndarray, labels: Tensor) -> tuple[nn.Module, Tensor]:
        model = ContrastiveNet(2, case.settings["depth"], case.settings["width"]).to(self.device)
        samples = torch.from_numpy(pixels).float()
        data = torch.utils.data.TensorDataset(samples[:-HELD_OUT], labels)
        self._train(model, data, case.settings["epochs"], case, lambda outputs, y: supcon_ce_loss(*outputs, y))
        return model, samples[-HELD_OUT:]

    def _curriculum(self, case: Case, pixels: np.ndarray, labels: Tensor) -> tuple[nn.Module, Tensor]:
        import timm

        model: Any = timm.create_model(case.settings["model"], num_classes=2).to(self.device)
        if self.tuned:
            model.to(memory_format=torch.channels_last)
        weights = (len(labels) / 2 / labels.bincount()).to(self.device)

        def loss(logits: Tensor, y: Tensor) -> Tensor:
            return functional.cross_entropy(logits.float(), y, weights)

        patches = Images(pixels, labels, case.settings["patch_size"])
        self._train(model, patches, case.settings["patch_epochs"], case, loss)
        model.eval().requires_grad_(False).get_classifier().requires_grad_(True)
        self._train(model, Images(pixels, labels, None), case.settings["epochs"], case, loss)
        return model, torch.from_numpy(pixels[-HELD_OUT:]) / 127.5 - 1

    def _train(self, model: nn.Module, data: Dataset, epochs: int, case: Case, loss: Callable[..., Tensor]) -> None:
        optimiser = torch.optim.Adam([p for p in model.parameters() if p.requires_grad], 1e-4, fused=self.tuned or None)
        scaler = torch.amp.GradScaler(self.device.type, enabled=self.precision == "float16")
        loader = DataLoader(data, case.settings["batch_size"], shuffle=True, pin_memory=self.device.type == "cuda")
        for _ in range(epochs):
            for x, y in loader:
                with hardware.autocast(self.precision):
                    outputs = model(x.to(self.device, non_blocking=True))
                optimiser.zero_grad()
                scaler.scale(loss(outputs, y.to(self.device, non_blocking=True))).backward()
                scaler.step(optimiser)
                scaler.update()


class Images(Dataset):
    """Whole images, or four patches of each, augmented one at a time with torchvision (which timm brings)."""

    def __init__(self, pixels: np.ndarray, labels: Tensor, patch_size: int | None) -> None:
        from torchvision.transforms import v2

        self.pixels, self.labels, self.copies = pixels, labels, 4 if patch_size else 1
        self.transform = v2.Compose(
            [
                v2.RandomCrop(patch_size) if patch_size else v2.Identity(),
                v2.RandomAffine(10, (0.1, 0.1), (0.9, 1.1), interpolation=v2.InterpolationMode.BILINEAR),
                v2.RandomChoice([v2.GaussianBlur(3), v2.RandomAdjustSharpness(2, p=1)]),
            ]
        )

    def __len__(self) -> int:
        return len(self.labels) * self.copies

    def __getitem__(self, index: int) -> tuple[Tensor, Tensor]:
        row = index % len(self.labels)
        return self.transform(torch.from_numpy(self.pixels[row])) / 127.5 - 1, self.labels[row]


def ours(case: Case, pixels: np.ndarray, labels: np.ndarray) -> None:
    rows, precision = np.arange(len(pixels)), hardware.describe().precision
    train, held_out = rows[:-HELD_OUT], rows[-HELD_OUT:]
    recipe = RecipeReference(case.recipe)
    run_fit(FitRequest(recipe, case.settings, 1, precision, 0, 2, train, labels, [], [held_out]), pixels)


def load_pixels(case: Case, count: int, files: list[Path]) -> tuple[np.ndarray, str]:
    """Prepared samples if a file holds some of this shape; otherwise noise, which takes the same time."""
    for file in files:
        stored = np.load(file, mmap_mode="r")
        if stored.shape[1:] == case.sample_shape:
            return stored[np.arange(count) % len(stored)], "real"
    noise = np.random.default_rng(0).integers(0, 256, (count, *case.sample_shape), dtype=np.uint8)
    return (noise.astype(np.float16) / 127.5 - 1 if case.recipe == "contrastive" else noise), "synthetic"


def measure(case: Case, side: str, threads: int, files: list[Path]) -> dict[str, Any]:
    if side == "ours":
        hardware.set_up(threads)
    torch.set_num_threads(threads)
    fit = ours if side == "ours" else Baseline(tuned=side == "tuned")
    pixels, source = load_pixels(case, case.samples + HELD_OUT, files)
    labels = np.arange(case.samples) % 2
    brief = {name: 1 for name in ("epochs", "patch_epochs") if name in case.settings}
    fit(replace(case, settings=case.settings | brief), pixels[: 2 + HELD_OUT], labels[:2])
    wall, cpu = time.perf_counter(), time.process_time()
    fit(case, pixels, labels)
    if hardware.device().type == "cuda":
        torch.cuda.synchronize()
    resident = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    seconds = {"wall": time.perf_counter() - wall, "cpu": time.process_time() - cpu}
    return seconds | {"peak": hardware.peak_gpu_bytes() or resident, "data": source}


def race(name: str, options: argparse.Namespace) -> None:
    runs: dict[str, list[dict[str, Any]]] = {side: [] for side in options.sides}
    for _ in range(options.repeats):
        for side in runs:
            command = [sys.executable, "-m", "benchmarks.fit", name, "--child", side, f"--threads={options.threads}"]
            command += [f"--data={file}" for file in options.data]
            child = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True)
            runs[side].append(json.loads(child.stdout.splitlines()[-1]))
    seconds = {side: statistics.median(run[options.clock] for run in runs[side]) for side in runs}
    for side, results in runs.items():
        ratio = f"{seconds['stock'] / seconds[side]:.2f}x" if "stock" in seconds else ""
        peak = max(run["peak"] for run in results) / 2**20
        print(f"| {name} | {results[0]['data']} | {side} | {seconds[side]:.2f} | {ratio} | {peak:.0f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", help=f"all, or any of: {', '.join(CASES)}")
    parser.add_argument("--repeats", type=int, default=1, help="turns for each side; the median is shown")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--sides", nargs="+", choices=SIDES, default=SIDES)
    parser.add_argument("--clock", choices=("wall", "cpu"), default="wall", help="cpu suits a busy machine")
    parser.add_argument("--data", type=Path, action="append", default=[], help="a run folder's prepared pixels.npy")
    parser.add_argument("--child", choices=SIDES, help=argparse.SUPPRESS)
    options = parser.parse_args()
    names = list(CASES) if options.cases == ["all"] else options.cases or DEFAULT_CASES
    if unknown := [name for name in names if name not in CASES]:
        parser.error(f"no case {', '.join(unknown)}; there are {', '.join(CASES)}")
    if options.child:
        print(json.dumps(measure(CASES[names[0]], options.child, options.threads, options.data)))
        return
    here = hardware.describe()
    print(f"{here.device} in {here.precision}, {options.threads} thread(s), {options.clock} time\n")
    print("| case | data | side | seconds | against stock | peak MiB |\n|---|---|---|---|---|---|")
    for name in names:
        race(name, options)


if __name__ == "__main__":
    main()
