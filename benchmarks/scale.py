"""How the driver copes with many fits and many slots, through `nestfold run` with fits that only sleep or are tiny.

    python -m benchmarks.scale [CASE ...]

Workers count as up from the first moment at which every slot runs a fit. Slots are logical, and may outnumber the
cores, but each holds a process that has imported torch.
"""

import argparse
import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import psutil

from benchmarks.race import nestfold_run, workspace
from tests.cohorts import LINEAR_RECIPE, study_file, write_volumes

# Without halving, each candidate on 10 pairs of folds, and 5 outer fits.
CANDIDATES, STRENGTHS = 12, 100


@dataclass(frozen=True)
class Case:
    fits: int
    slots: int
    nap: float
    table: bool = False  # linear fits on a column, in place of the recipe that sleeps


CASES = {
    "many-fits": Case(10_000, 2, 0.0),
    "many-slots": Case(1_200, 32, 5.0),
    "short-fits": Case(800, 8, 1.0),
    "quick-fits": Case(100_000, 2, 0.0, table=True),
}


def write_case(case: Case, folder: Path) -> Path:
    rows = pd.read_csv(manifest := write_volumes(folder, patients=40), dtype=str)
    rows["age"] = np.random.default_rng(0).normal(60 + 5 * (rows["label"] == "ill"), 10).round()
    rows.to_csv(manifest, index=False)
    (folder / "own.py").write_text(LINEAR_RECIPE)
    method = {"recipe": "own.py:linear", "epochs": 1, "batch_size": 64, "lr": {"log": [1e-3, 1e-1]}, "nap": case.nap}
    if case.table:
        method = {"recipe": "table", "columns": ["age"], "strength": {"log": [1e-2, 10]}}
    candidates = STRENGTHS if case.table else CANDIDATES
    folds = {"outer": 5, "repeats": math.ceil(case.fits / (10 * candidates + 5))}
    return study_file(folder, {"linear": method}, folds=folds, search={"candidates": candidates, "halving": False})


def driver_figures(ends: np.ndarray, driver: pd.DataFrame) -> Iterator[tuple[str, str]]:
    spent, tenth = np.interp(np.sort(ends), driver["time"], driver["cpu"]), len(ends) // 10
    yield "driver CPU a fit, first tenth", f"{1000 * (spent[tenth] - spent[0]) / tenth:.1f} ms"
    yield "driver CPU a fit, last tenth", f"{1000 * (spent[-1] - spent[-1 - tenth]) / tenth:.1f} ms"
    yield "driver's peak memory, report included", f"{driver['resident'].max() / 2**20:,.0f} MiB"


def slot_figures(starts: np.ndarray, ends: np.ndarray, slots: int) -> Iterator[tuple[str, str]]:
    starts, ends = np.sort(starts), np.sort(ends)
    running = np.arange(1, len(starts) + 1) - np.searchsorted(ends, starts)
    if running.max() < slots:
        yield "most slots ever busy at once", str(running.max())
        return
    up = starts[np.argmax(running >= slots)]
    for name, until in (("the last fit's start", starts[-1]), ("the last fit's end", ends[-1])):
        busy = (ends.clip(up, until) - starts.clip(up, until)).sum()
        yield f"slots busy, from workers up to {name}", f"{busy / (slots * (until - up)):.1%}"


def measure(name: str, case: Case, folder: Path) -> None:
    readings = []

    def watch(driver: psutil.Process) -> None:
        cpu = driver.cpu_times()
        readings.append({"time": time.time(), "cpu": cpu.user + cpu.system, "resident": driver.memory_info().rss})

    seconds = nestfold_run(write_case(case, folder), case.slots, watch)
    fits = pd.read_csv(folder / "run" / "fits.csv")
    ends = np.array([pd.Timestamp(finished).timestamp() for finished in fits["finished"]])
    if case.nap:
        figures = slot_figures(ends - fits["seconds"].to_numpy(), ends, case.slots)
    else:
        figures = driver_figures(ends, pd.DataFrame(readings))
    for figure, value in [("wall time", f"{seconds:.0f} s"), *figures]:
        print(f"| {name} | {len(fits):,} | {case.slots} | {case.nap:g} s | {figure} | {value} |", flush=True)


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", help=f"any of {', '.join(CASES)}; default: all")
    parser.add_argument("--fits", type=int, help="rounded up to whole repeats")
    parser.add_argument("--slots", type=int)
    parser.add_argument("--nap", type=float, help="seconds that a fit sleeps")
    parser.add_argument("--keep", type=Path, help="a new folder in which to keep the studies, logs and run folders")
    options = parser.parse_args(argv)
    if unknown := [name for name in options.cases if name not in CASES]:
        parser.error(f"no case {', '.join(unknown)}; there are {', '.join(CASES)}")
    changes = {name: value for name in ("fits", "slots", "nap") if (value := getattr(options, name)) is not None}
    print("| case | fits | slots | sleep | figure | value |\n|---|---|---|---|---|---|")
    with workspace(options.keep) as folder:
        for name in options.cases or CASES:
            measure(name, replace(CASES[name], **changes), folder / name)


if __name__ == "__main__":
    main()
