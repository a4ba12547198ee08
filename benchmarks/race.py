"""Races a whole nested study: stock Ray Tune, tuned Ray Tune and `nestfold run`, taking turns in fresh processes.

    python -m benchmarks.race DATA

DATA is the VesselMNIST3D folder, with cohort399.csv (path, label). All sides get the same CPU cores, folds, shared
candidates, network and epochs. Times run from launch to exit: nestfold's include a cold cache and its report.
Linux only.
"""

import argparse
import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
import psutil
from sklearn.metrics import roc_auc_score

from orchestrator.search.study_plan import StudyPlan
from orchestrator.study.reading import load_study, write_study

ROOT = Path(__file__).parents[1]
SIDES = ("stock", "tuned", "nestfold")
POSITIVE, EDGE = "aneurysm", 28
RANGES = {"lr": {"log": [1e-4, 1e-2]}, "batch_size": {"choice": [16, 32, 64]}, "temperature": {"log": [0.03, 0.5]}}
WATCHING_SHARE = 0.02  # of one core, at most


def vessel_parser(description: str | None, *, volumes: int, width: int, folds: int) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    for name, default in {"volumes": volumes, "width": width, "folds": folds, "candidates": 9, "epochs": 9}.items():
        parser.add_argument(f"--{name}", type=int, default=default, help="default: %(default)s")
    parser.add_argument("--cores", type=int, default=len(os.sched_getaffinity(0)), help="default: all")
    parser.add_argument("--keep", type=Path, help="a new folder in which to keep the studies, logs and run folders")
    return parser


def vessel_manifest(options: argparse.Namespace) -> pd.DataFrame:
    """A fixed draw from the cohort, sorted by label."""
    manifest = pd.read_csv(options.data / "cohort399.csv").sample(options.volumes, random_state=0)
    manifest["path"] = [str(options.data.resolve() / path) for path in manifest["path"]]
    return manifest.sort_values("label", kind="stable", ignore_index=True)


def vessel_study(
    folder: Path, manifest: pd.DataFrame, options: argparse.Namespace, settings: dict[str, Any], **sections: Any
) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    manifest.to_csv(folder / "manifest.csv", index=False)
    data = {"manifest": "manifest.csv", "one_row_per_patient": True, "positive": POSITIVE, "size": EDGE}
    # As the baselines scale their volumes, and deal their folds with no regard to near copies.
    data |= {"stretch": True, "intensity": "minmax", "near_copies": "ignore"}
    network = {"recipe": "contrastive", "loss": "supcon+ce", "depth": 10, "width": options.width}
    method = {**network, "epochs": options.epochs, **settings}
    write_study({"data": data, "methods": {"supcon_ce": method}, **sections}, folder / "study.yaml")
    return folder / "study.yaml"


def fold_aurocs(run: Path) -> pd.Series:
    """By outer fold, and by repeat where there are several."""
    predictions = pd.read_csv(run / "predictions.csv")
    folds = predictions.groupby([column for column in ("repeat", "outer") if column in predictions])
    return folds.apply(lambda fold: roc_auc_score(fold["label"] == POSITIVE, fold[f"p_{POSITIVE}"]))


@contextlib.contextmanager
def workspace(keep: Path | None) -> Iterator[Path]:
    if keep:
        keep.mkdir(parents=True)  # an old one would be resumed, and not timed
        yield keep.resolve()
    else:
        with tempfile.TemporaryDirectory() as scratch:
            yield Path(scratch)


def run_timed(arguments: Sequence[Any], log: Path, watch: Callable[[psutil.Process], object] | None = None) -> float:
    """Seconds taken by `python -m ARGUMENTS` without a GPU. `watch` is called as often as is cheap."""
    # Ray's workers start in another folder, and have to import the baselines' network.
    env = {**os.environ, "CUDA_VISIBLE_DEVICES": "", "PYTHONPATH": str(ROOT)}
    command, started = [sys.executable, "-m", *map(str, arguments)], time.perf_counter()
    with log.open("w") as output, subprocess.Popen(command, env=env, stdout=output, stderr=output) as child:
        while watch and child.poll() is None:
            before = time.process_time()
            with contextlib.suppress(psutil.NoSuchProcess):
                watch(psutil.Process(child.pid))
            with contextlib.suppress(subprocess.TimeoutExpired):
                child.wait(max(0.1, (time.process_time() - before) / WATCHING_SHARE))
    if child.returncode:
        raise SystemExit(f"{' '.join(command)} ended with status {child.returncode}:\n{log.read_text()[-4000:]}")
    return time.perf_counter() - started


def nestfold_run(study: Path, workers: int, watch: Callable[[psutil.Process], object] | None = None) -> float:
    """Seconds taken to run a study into the folder `run` beside it."""
    arguments = ["nestfold", "run", study, "--out", study.with_name("run"), "--workers", workers]
    return run_timed(arguments, study.with_name("log.txt"), watch)


def tree_pss(root: psutil.Process) -> int:
    """Proportional set size, which counts the libraries and arrays that processes share once."""
    total = 0
    for process in [root, *root.children(recursive=True)]:
        with contextlib.suppress(psutil.Error):
            total += process.memory_full_info().pss
    return total


def nestfold_sample_epochs(run: Path, epochs: int) -> int:
    """A promoted fit continues from its last rung, so only its longest budget counts."""
    fits, sizes = pd.read_csv(run / "fits.csv", dtype={"held_out": str}), pd.read_csv(run / "folds.csv")["outer"]
    budgets = fits.groupby(["held_out", "settings"])["budget"].max()
    return sum(
        max(1, round(budget * epochs)) * int((~sizes.astype(str).isin(held_out.split())).sum())
        for (held_out, _), budget in budgets.items()
    )


def write_baseline_plan(study_file: Path, cores: int) -> Path:
    study = load_study(study_file)
    plan = {
        "manifest": str(study.data.manifest),
        "positive": POSITIVE,
        "method": study.methods["supcon_ce"].written(),
        "shared": StudyPlan.of(study).searches[0].shared,
        "candidates": study.search.candidates,
        "cores": cores,
    }
    study_file.with_name("plan.json").write_text(json.dumps(plan))
    return study_file.with_name("plan.json")


def take_turn(side: str, folder: Path, options: argparse.Namespace) -> dict[str, Any]:
    manifest = vessel_manifest(options)
    manifest["fold"] = manifest.index % options.folds
    study = vessel_study(folder, manifest, options, RANGES, search={"candidates": options.candidates})
    memory: list[int] = []

    def watch(process: psutil.Process) -> None:
        memory.append(tree_pss(process))

    if side == "nestfold":
        seconds, run = nestfold_run(study, options.cores, watch), folder / "run"
        result = {"auroc": fold_aurocs(run).mean(), "sample_epochs": nestfold_sample_epochs(run, options.epochs)}
    else:
        arguments = ["benchmarks.baselines", side, write_baseline_plan(study, options.cores), folder / "result.json"]
        seconds = run_timed(arguments, folder / "log.txt", watch)
        result = json.loads((folder / "result.json").read_text())
    print(f"{folder.name}: {seconds:.1f} s", file=sys.stderr)
    return {"side": side, "seconds": seconds, "memory": max(memory), **result}


def print_tables(turns: pd.DataFrame) -> None:
    sides = turns.groupby("side", sort=False).median()
    print("| side | seconds | outer AUROC | peak memory, MiB | sample-epochs |\n|---|---|---|---|---|")
    for side, row in sides.iterrows():
        print(
            f"| {side} | {row.seconds:.1f} | {row.auroc:.3f} | {row.memory / 2**20:,.0f} | {row.sample_epochs:,.0f} |"
        )
    if "nestfold" not in sides.index or len(sides) == 1:
        return
    print("\n| nestfold against | whole study | fewer fits | the same fits done faster |\n|---|---|---|---|")
    for side, ratio in (sides.drop("nestfold") / sides.loc["nestfold"]).iterrows():
        faster = ratio.seconds / ratio.sample_epochs
        print(f"| {side} | {ratio.seconds:.2f}x | {ratio.sample_epochs:.2f}x | {faster:.2f}x |")
    print("\nFewer fits: sample-epochs trained. Faster: sample-epochs a second of wall time, all overheads included.")


def main(argv: Sequence[str] | None = None) -> None:
    parser = vessel_parser(__doc__, volumes=320, width=16, folds=5)
    parser.add_argument("--sides", nargs="+", choices=SIDES, default=SIDES)
    parser.add_argument("--repeats", type=int, default=1, help="turns for each side; medians are shown")
    options = parser.parse_args(argv)
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: options.cores])
    with workspace(options.keep) as folder:
        order = [(side, turn) for turn in range(options.repeats) for side in options.sides]
        turns = pd.DataFrame([take_turn(side, folder / f"{side}-{turn}", options) for side, turn in order])
    print(
        f"{options.volumes} volumes, ResNet-10 of width {options.width}, {options.candidates} candidates, "
        f"{options.epochs} epochs, {options.folds} x {options.folds - 1} folds, {options.cores} cores\n"
    )
    print_tables(turns)


if __name__ == "__main__":
    main()
