"""What halving and bfloat16 cost in outer AUROC: paired differences over seeds, through `nestfold run`.

    python -m benchmarks.shortcuts DATA

DATA is as for benchmarks.race. A seed is one of a study's `repeats`: it redraws the folds, the candidates and the
initial weights, alike for both sides. So the intervals cover those draws on this cohort, and not other cohorts.
"""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from scipy.stats import ttest_rel

from benchmarks.race import RANGES, fold_aurocs, nestfold_run, vessel_manifest, vessel_parser, vessel_study, workspace

SEEDS = {"halving": 5, "bfloat16": 10}
UNSEARCHED = {"lr": 1e-3, "batch_size": 32, "temperature": 0.1}


def seed_aurocs(shortcut: str, taken: bool, folder: Path, options: argparse.Namespace) -> pd.Series:
    sections: dict[str, Any] = {
        "folds": {"outer": options.folds, "repeats": options.seeds or SEEDS[shortcut]},
        "report": {"resamples": 100},
    }
    if shortcut == "halving":
        settings, sections["search"] = RANGES, {"candidates": options.candidates, "halving": taken}
    else:
        settings, sections["precision"] = UNSEARCHED, "bfloat16" if taken else "float32"
        sections["search"] = {"validate_fixed": False}  # only raw outer scores are compared
    nestfold_run(vessel_study(folder, vessel_manifest(options), options, settings, **sections), options.cores)
    aurocs = fold_aurocs(folder / "run")
    aurocs.rename("auroc").to_csv(folder / f"{'with' if taken else 'without'}.csv")
    return aurocs.groupby("repeat").mean()


def compare(shortcut: str, folder: Path, options: argparse.Namespace) -> str:
    # In one run folder and in this order, halving finds its full-budget fits done.
    plain, short = (seed_aurocs(shortcut, taken, folder, options) for taken in (False, True))
    low, high = ttest_rel(short, plain).confidence_interval()
    means = f"{short.mean():.3f} | {plain.mean():.3f} | {(short - plain).mean():+.3f}"
    return f"| {shortcut} | {len(plain)} | {means} | {low:+.3f} to {high:+.3f} |"


def main(argv: Sequence[str] | None = None) -> None:
    parser = vessel_parser(__doc__, volumes=320, width=8, folds=4)
    parser.add_argument("--shortcuts", nargs="+", choices=SEEDS, default=list(SEEDS))
    parser.add_argument("--seeds", type=int, help=f"default: {SEEDS}")
    options = parser.parse_args(argv)
    if options.seeds is not None and options.seeds < 2:
        parser.error("an interval needs 2 seeds or more")
    print(
        f"{options.volumes} volumes, ResNet-10 of width {options.width}, {options.epochs} epochs, "
        f"{options.folds} outer folds; {options.candidates} candidates for halving, no search for bfloat16\n"
    )
    print("| shortcut | seeds | outer AUROC with | without | difference | 95% t interval |\n|---|---|---|---|---|---|")
    with workspace(options.keep) as folder:
        for shortcut in options.shortcuts:
            print(compare(shortcut, folder / shortcut, options), flush=True)


if __name__ == "__main__":
    main()
