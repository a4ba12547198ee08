"""A whole `probe` study against one stock PyTorch pass over the same images: python -m benchmarks.probe DATA

DATA is the EDD2020 folder. Both sides use the same model, size and cores, in fresh processes, from launch to exit.
The study has 10 repeats of 5 folds at 5 label fractions, and runs from a cold cache to its report. Linux only.
"""

import argparse
import os
from pathlib import Path

import pandas as pd

from benchmarks.race import nestfold_run, run_timed, workspace
from orchestrator.study.reading import write_study
from trainables.contract.references import WeightsSource
from trainables.networks import pretrained

MODEL, SIZE = "vit_small_patch14_dinov2.lvd142m", 224
FRACTIONS = [0.2, 0.4, 0.6, 0.8, 1.0]


def probe_study(folder: Path, options: argparse.Namespace) -> Path:
    manifest = pd.read_csv(options.data / "manifest.csv")[["path", "label"]]
    manifest = manifest[~manifest["path"].str.contains("EDD2020_AJ0020")]  # a copy of AJ0019
    manifest = manifest.sample(min(options.images, len(manifest)), random_state=0).sort_index()
    manifest["path"] = [options.data.resolve() / path for path in manifest["path"]]
    manifest.to_csv(folder / "manifest.csv", index=False)
    sections = {
        "data": {"manifest": "manifest.csv", "one_row_per_patient": True, "size": SIZE, "stretch": True},
        "folds": {"outer": 5, "inner": "shared", "repeats": options.repeats},
        "label_fractions": FRACTIONS,
        "methods": {"frozen": {"recipe": "probe", "model": MODEL, "size": SIZE}},
    }
    write_study(sections, folder / "study.yaml")
    return folder / "study.yaml"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--images", type=int, default=385, help="default: all")
    parser.add_argument("--repeats", type=int, default=10, help="default: %(default)s")
    parser.add_argument("--keep", type=Path, help="a new folder in which to keep the study, its run and the logs")
    options = parser.parse_args()
    cores = len(os.sched_getaffinity(0))
    weights = pretrained.find(WeightsSource(None, MODEL, download=True))  # neither side pays for a download
    assert weights is not None
    with workspace(options.keep) as folder:
        study = probe_study(folder, options)
        arguments = [folder / "manifest.csv", MODEL, weights.path, SIZE, cores, folder / "features.pt"]
        stock = run_timed(["benchmarks.stock_pass", *arguments], folder / "stock.txt")
        ours = nestfold_run(study, cores)
        fits = len(pd.read_csv(folder / "run/fits.csv"))
        aurocs = pd.read_csv(folder / "run/tables/summary.csv").query("metric == 'auroc'")
    print(f"One stock pass on {cores} cores: {stock:.1f} s")
    print(f"The study, with {fits:,} fits and its report: {ours:.1f} s, or {ours / stock:.2f} passes")
    print("AUROC by label fraction:", aurocs.set_index("fraction")["estimate"].round(3).to_dict())


if __name__ == "__main__":
    main()
