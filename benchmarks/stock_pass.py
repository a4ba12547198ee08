"""The other side of benchmarks/probe.py: features of a manifest's images, as timm's and PyTorch's guides make them."""

import csv
import sys
from collections.abc import Callable
from pathlib import Path

import timm
import torch
from PIL import Image
from torch.utils.data import DataLoader, Dataset
from torchvision import transforms


class Images(Dataset):
    def __init__(self, manifest: Path, transform: Callable[[Image.Image], torch.Tensor]) -> None:
        self.paths = [row["path"] for row in csv.DictReader(manifest.read_text().splitlines())]
        self.transform = transform

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> torch.Tensor:
        return self.transform(Image.open(self.paths[index]).convert("RGB"))


def main(manifest: str, name: str, weights: str, size: str, cores: str, out: str) -> None:
    torch.set_num_threads(int(cores))
    options = {"num_classes": 0, "img_size": int(size), "pretrained_cfg_overlay": {"file": weights}}
    model = timm.create_model(name, pretrained=True, **options).eval()
    normalise = transforms.Normalize(model.pretrained_cfg["mean"], model.pretrained_cfg["std"])
    transform = transforms.Compose([transforms.Resize((int(size),) * 2), transforms.ToTensor(), normalise])
    loader = DataLoader(Images(Path(manifest), transform), batch_size=32, num_workers=int(cores))
    with torch.inference_mode():
        torch.save(torch.cat([model(images) for images in loader]), out)


if __name__ == "__main__":
    main(*sys.argv[1:])
