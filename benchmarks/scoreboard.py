"""`init`, then `run`, on five public sets, editing only what describes the data: python -m benchmarks.scoreboard DATA

DATA holds the folders vesselmnist3d, edd2020, lidc_nodules and breast_usg, as docs/results.md describes them. Each
row starts from an empty cache; pretrained weights that are not yet downloaded add their download to its time.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd
from ruamel.yaml import YAML

METHODS = ("clinical", "frozen", "network", "ensemble")
NO_IDS = {"one_row_per_patient": True}


@dataclass(frozen=True)
class Row:
    manifest: str
    minutes: float
    target: float  # for the ensemble's AUROC
    options: tuple[str, ...] = ()  # of `init`
    data: dict[str, object] = field(default_factory=dict)  # what `init` leaves for its user to settle
    without_class: str | None = None
    parts: str | None = None  # the column that says train, val or test


ROWS = {
    "cohort399": Row("vesselmnist3d/cohort399.csv", 5, 0.92, data=NO_IDS),
    "edd2020": Row("edd2020/manifest.csv", 5, 0.94, data=NO_IDS | {"exclude": ["EDD2020_AJ0020"]}),  # a copy of AJ0019
    "lidc_nodules": Row("lidc_nodules/manifest.csv", 10, 0.93, ("--columns=diameter_mm",)),
    "breast_usg": Row("breast_usg/manifest.csv", 5, 0.88, without_class="normal"),
    "vessels_official": Row(
        "vesselmnist3d/manifest.csv",
        30,
        0.966,
        data=NO_IDS | {"exclude": ["train_0589"]},  # a near copy of val_0165
        parts="official_split",
    ),
}


def write_manifest(row: Row, data: Path, folder: Path, subsample: int | None) -> Path:
    source = (data / row.manifest).resolve()
    table = pd.read_csv(source, dtype=str, keep_default_na=False)
    table = table[table["label"] != row.without_class].rename(columns={row.parts: "fold"})
    for column in {"path", "mask"} & set(table):
        table[column] = [cell and str(source.parent / cell) for cell in table[column]]
    if subsample:
        if row.parts:  # the official test rows are scored once, so a trial makes do with the others
            table = table[table["fold"] != "test"]
            table["fold"] = [("train", "train", "val", "test")[place % 4] for place in range(len(table))]
        excluded = table["path"].map(lambda path: Path(path).name.partition(".")[0] in row.data.get("exclude", ()))
        table = pd.concat([table[excluded], table[~excluded].sample(min(subsample, sum(~excluded)), random_state=0)])
    table.to_csv(folder / "manifest.csv", index=False)
    return folder / "manifest.csv"


def nestfold(*arguments: object) -> float:
    """Seconds from launch to exit. The command's words go to standard error, which leaves the table alone."""
    start = time.perf_counter()
    subprocess.run([sys.executable, "-P", "-m", "nestfold", *map(str, arguments)], check=True, stdout=sys.stderr)
    return time.perf_counter() - start


def scored(name: str, folder: Path, options: argparse.Namespace) -> list[str]:
    row, study = ROWS[name], folder / "study.yaml"
    minutes = options.minutes or row.minutes
    folder.mkdir(parents=True)
    manifest = write_manifest(row, options.data, folder, options.subsample)
    starting = nestfold("init", manifest, "--out", study, "--minutes", minutes, *row.options)
    yaml = YAML()
    sections = yaml.load(study)
    sections["data"].update(row.data)
    yaml.dump(sections, study)
    running = nestfold("run", study, "--out", folder / "run")

    aurocs = pd.read_csv(folder / "run/tables/summary.csv").query("metric == 'auroc'").set_index("method")
    cells = aurocs.apply(lambda one: f"{one.estimate:.3f} ({one.ci_low:.3f} to {one.ci_high:.3f})", axis=1)
    verdict = "met" if aurocs["estimate"]["ensemble"] >= row.target else "missed"
    times = [f"{minutes:g}", f"{starting:.0f} s", f"{running / 60:.1f} min"]
    return [name, *(cells.get(method, "") for method in METHODS), f"{row.target:g}, {verdict}", *times]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", nargs="+", choices=ROWS, default=list(ROWS))
    parser.add_argument("--keep", type=Path, help="a folder in which to leave each row's study file and run")
    parser.add_argument("--minutes", type=float, help="for every row, in place of its own")
    parser.add_argument("--subsample", type=int, help="for a quick trial: so many rows, and no official test row")
    options = parser.parse_args()
    if taken := [name for name in options.only if options.keep and (options.keep / name).exists()]:
        parser.error(f"{options.keep / taken[0]} exists, and each row needs an empty cache")

    header = ["set", *METHODS, "target", "minutes given", "`init`", "`run`"]
    lines, failed = [header, ["---"] * len(header)], False
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.only:
            try:
                lines.append(scored(name, (options.keep or Path(scratch)) / name, options))
            except subprocess.CalledProcessError:
                lines.append([name, *["failed"] * (len(header) - 1)])
                failed = True
            print(*lines[-1], sep=" | ", file=sys.stderr, flush=True)
    print(*(f"| {' | '.join(line)} |" for line in lines), sep="\n")
    return failed


if __name__ == "__main__":
    sys.exit(main())
