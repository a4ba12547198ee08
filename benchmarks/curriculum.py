"""Races a nested study of the curriculum against an expert's Ray Tune version, as `benchmarks.race` does for volumes.

    python -m benchmarks.curriculum DATA

DATA is the EDD2020 folder. Both sides search the learning rate of a pretrained ResNet-18. The expert trains the last
layer as the paper does, by epochs on augmented images. nestfold solves for it, unless --finetune says head-by-epochs.
"""

import argparse
import os
from pathlib import Path

import pandas as pd
from huggingface_hub import hf_hub_download

from benchmarks.race import race, with_folds
from orchestrator.study.reading import write_study

MODEL = "resnet18.a1_in1k"
BOX = ["x_min", "y_min", "x_max", "y_max"]


def study_in(folder: Path, seed: int, options: argparse.Namespace) -> Path:
    folder.mkdir(parents=True)
    manifest = pd.read_csv(options.data / "manifest.csv").query("not path.str.contains('AJ0020')")  # a copy of AJ0019
    manifest = manifest.sample(options.images, random_state=0)[["path", "label", *BOX]]
    manifest["path"] = [str(options.data.resolve() / path) for path in manifest["path"]]
    with_folds(manifest, options.folds, seed).to_csv(folder / "manifest.csv", index=False)
    data = {"manifest": "manifest.csv", "one_row_per_patient": True, "size": options.size, "stretch": True}
    method = {
        "recipe": "curriculum",
        "model": MODEL,
        "weights": hf_hub_download(f"timm/{MODEL}", "model.safetensors"),
        "patch_size": options.size // 2,
        "patch_epochs": options.epochs,
        "epochs": options.epochs,
        "finetune": options.finetune,
        "batch_size": 16,
        "lr": {"log": [1e-4, 3e-3]},
    }
    sections = {"data": data | {"near_copies": "ignore"}, "search": {"candidates": options.candidates}, "seed": seed}
    write_study(sections | {"methods": {"curriculum": method}}, folder / "study.yaml")
    return folder / "study.yaml"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    sizes = {"images": 385, "size": 224, "folds": 5, "candidates": 4, "epochs": 4, "seeds": 1}
    for name, default in (sizes | {"cores": len(os.sched_getaffinity(0))}).items():
        parser.add_argument(f"--{name}", type=int, default=default, help="default: %(default)s")
    parser.add_argument("--finetune", choices=("head", "head-by-epochs"), default="head")
    parser.add_argument("--sides", nargs="+", choices=("tuned", "nestfold"), default=("tuned", "nestfold"))
    parser.add_argument("--keep", type=Path, help="a new folder in which to keep the studies, logs and run folders")
    options = parser.parse_args()
    race(options, lambda folder, seed: study_in(folder, seed, options))


if __name__ == "__main__":
    main()
