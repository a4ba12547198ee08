"""Races a whole nested study: stock Ray Tune, tuned Ray Tune and `nestfold run`, taking turns in fresh processes.

    python -m benchmarks.race DATA

DATA is the VesselMNIST3D folder, with cohort399.csv (path, label). All sides get the same CPU cores, folds, shared
candidates, network and epochs. Times run from launch to exit: nestfold's include a cold cache and its report.
Each seed draws new folds, candidates and weights. Stock, which takes longest, runs the first seed only. Linux only.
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
from scipy.stats import ttest_rel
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
    """The mean over classes. By outer fold, and by repeat where there are several."""
    predictions = pd.read_csv(run / "predictions.csv")
    folds = predictions.groupby([column for column in ("repeat", "outer") if column in predictions])
    truth = pd.get_dummies(predictions["label"], prefix="p")
    return folds.apply(lambda fold: roc_auc_score(truth.loc[fold.index], fold[truth.columns]))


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
    """A promoted fit continues from its last rung, so only its longest budget counts. An average trains nothing."""
    fits, sizes = pd.read_csv(run / "fits.csv", dtype={"held_out": str}), pd.read_csv(run / "folds.csv")["outer"]
    budgets = fits.query("role == 'inner'").groupby(["held_out", "settings"])["budget"].max()
    return sum(
        max(1, round(budget * epochs)) * int((~sizes.astype(str).isin(held_out.split())).sum())
        for (held_out, _), budget in budgets.items()
    )


def with_folds(manifest: pd.DataFrame, folds: int, seed: int) -> pd.DataFrame:
    dealt = manifest.sample(frac=1, random_state=seed).sort_values("label", kind="stable", ignore_index=True)
    return dealt.assign(fold=dealt.index % folds)


def take_turn(side: str, study_file: Path, cores: int) -> dict[str, Any]:
    study, folder, memory = load_study(study_file), study_file.parent, []
    [method] = (one.written() for one in study.methods.values())

    def watch(process: psutil.Process) -> None:
        memory.append(tree_pss(process))

    if side == "nestfold":
        seconds, run = nestfold_run(study_file, cores, watch), folder / "run"
        epochs = method["epochs"] + method.get("patch_epochs", 0)
        result = {"auroc": fold_aurocs(run).mean(), "sample_epochs": nestfold_sample_epochs(run, epochs)}
    else:
        plan = {"manifest": str(study.data.manifest), "size": study.data.size, "method": method, "seed": study.seed}
        plan |= {"shared": StudyPlan.of(study).searches[0].shared, "candidates": study.search.candidates}
        (folder / "plan.json").write_text(json.dumps(plan | {"cores": cores}))
        arguments = ["benchmarks.baselines", side, folder / "plan.json", folder / "result.json"]
        seconds = run_timed(arguments, folder / "log.txt", watch)
        result = json.loads((folder / "result.json").read_text())
    print(f"{folder.name}: {seconds:.1f} s, {result}", file=sys.stderr)
    return {"side": side, "seed": study.seed, "seconds": seconds, "memory": max(memory), **result}


def print_tables(turns: pd.DataFrame) -> None:
    """Means over seeds. A ratio or a difference uses the seeds that both sides ran."""
    print("| side | seeds | seconds | outer AUROC | peak memory, MiB | sample-epochs |\n|---|---|---|---|---|---|")
    sides = {side: its.set_index("seed").drop(columns="side") for side, its in turns.groupby("side", sort=False)}
    for side, its in sides.items():
        row = its.mean()
        amounts = f"{row.memory / 2**20:,.0f} | {row.sample_epochs:,.0f}"
        print(f"| {side} | {len(its)} | {row.seconds:.1f} | {row.auroc:.3f} | {amounts} |")
    if (ours := sides.pop("nestfold", None)) is None or not sides:
        return
    print("\n| nestfold against | whole study | fewer fits | faster fits | AUROC gained (95% t interval) |")
    print("|---|---|---|---|---|")
    for side, its in sides.items():
        paired = ours.loc[its.index]
        ratio, gain = its.mean() / paired.mean(), f"{(paired.auroc - its.auroc).mean():+.3f}"
        if len(its) > 1:
            gain += " ({:+.3f} to {:+.3f})".format(*ttest_rel(paired.auroc, its.auroc).confidence_interval())
        faster = ratio.seconds / ratio.sample_epochs
        print(f"| {side} | {ratio.seconds:.2f}x | {ratio.sample_epochs:.2f}x | {faster:.2f}x | {gain} |")
    print("\nFewer fits: sample-epochs trained. Faster: sample-epochs a second of wall time, all overheads included.")


def race(options: argparse.Namespace, study_in: Callable[[Path, int], Path]) -> None:
    """`study_in` writes a seed's study into a folder."""
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: options.cores])
    order = [(side, seed) for seed in range(options.seeds) for side in options.sides if side != "stock" or not seed]
    with workspace(options.keep) as folder:
        turns = [take_turn(side, study_in(folder / f"{side}-{seed}", seed), options.cores) for side, seed in order]
    print(", ".join(f"{name} {value}" for name, value in vars(options).items() if isinstance(value, int)), end="\n\n")
    print_tables(pd.DataFrame(turns))


def main(argv: Sequence[str] | None = None) -> None:
    parser = vessel_parser(__doc__, volumes=320, width=16, folds=5)
    parser.add_argument("--sides", nargs="+", choices=SIDES, default=SIDES)
    parser.add_argument("--seeds", type=int, default=5, help="default: %(default)s")
    options = parser.parse_args(argv)

    def study_in(folder: Path, seed: int) -> Path:
        manifest = with_folds(vessel_manifest(options), options.folds, seed)
        return vessel_study(folder, manifest, options, RANGES, search={"candidates": options.candidates}, seed=seed)

    race(options, study_in)


if __name__ == "__main__":
    main()
