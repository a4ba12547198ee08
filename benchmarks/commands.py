"""Times the commands that start from a finished run, each in a fresh process: python -m benchmarks.commands STUDY RUN

STUDY has a method named `ensemble`, as those from `init` and `demo` have, and RUN is its finished folder.
Figures are processor seconds, so a busy machine changes them little.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd

from orchestrator.study.reading import load_study

PREDICTED = 20


def processor_seconds(*arguments: object) -> float:
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run([sys.executable, *map(str, arguments)], check=True, stdout=sys.stderr)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def unlabelled(manifest: Path, to: Path) -> Path:
    rows = pd.read_csv(manifest, dtype=str).head(PREDICTED).drop(columns="label")
    for column in {"path", "mask"} & set(rows):
        rows[column] = rows[column].map(lambda file: manifest.parent / file, na_action="ignore")
    rows.to_csv(to, index=False)
    return to


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("study", type=Path)
    parser.add_argument("run", type=Path)
    options = parser.parse_args()
    study, run = options.study, options.run
    with tempfile.TemporaryDirectory() as scratch:
        model, rows = Path(scratch, "model"), unlabelled(load_study(study).data.manifest, Path(scratch, "rows.csv"))
        commands = {
            "`status`": ["status", run],
            "`check`": ["check", study],
            "`run`, with nothing to do": ["run", study, "--out", run],
            "`compare`": ["compare", run, run, "--out", Path(scratch, "compared")],
            "`finalize --outer 0`": ["finalize", run, "--method=ensemble", "--outer=0", "--out", model],
            f"`predict`, {PREDICTED} scans": ["predict", model, rows, "--out", Path(scratch, "predicted")],
        }
        for name, arguments in commands.items():
            print(f"| {name} | {processor_seconds('-m', 'nestfold', *arguments):.1f} |", flush=True)
        loading = processor_seconds("-c", "import sys, nestfold; nestfold.load_model(sys.argv[1])", model)
        print(f"| `load_model`, with its imports | {loading:.1f} |")


if __name__ == "__main__":
    main()
