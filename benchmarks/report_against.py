"""`nestfold report` against an earlier version's: python -m benchmarks.report_against SOURCE RUN...

SOURCE is a checkout of that version, and each RUN a finished run folder that it can open. The folders are copied.
"""

import argparse
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

REPORT_FILES = ("report.html", "gradcam.html", "nestfold-report.json", ".nestfold-report.json", "tables", "figures")


def seconds(source: Path, run: Path) -> tuple[float, float]:
    """Processor and wall seconds for a first report, from launch to exit."""
    with tempfile.TemporaryDirectory() as scratch:
        copy = shutil.copytree(run, Path(scratch) / "run", ignore=shutil.ignore_patterns(*REPORT_FILES))
        used, start = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]), time.perf_counter()
        subprocess.run([sys.executable, "-m", "nestfold", "report", copy], cwd=source, check=True, capture_output=True)
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - used, time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("source", type=Path)
    parser.add_argument("runs", type=Path, nargs="+")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    sources = options.source, Path(__file__).parents[1]
    for run in options.runs:
        rounds = [[seconds(source, run) for source in sources] for _ in range(options.rounds)]
        for clock, (earlier, now) in zip(("processor", "wall"), np.median(rounds, axis=0).T, strict=True):
            print(f"{run}: {earlier:.2f} then, {now:.2f} now, in median {clock} seconds: {now / earlier:.2f}x")


if __name__ == "__main__":
    main()
