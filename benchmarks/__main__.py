"""Every benchmark, one after another: python -m benchmarks DATA

DATA holds the folders that docs/speed.md and benchmarks/copies.py name.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

from data_prep.cohort.prepare import prepare
from data_prep.manifest.samples import read_manifest
from data_prep.settings import DataSettings


def prepared_pixels(data: Path, scratch: Path) -> list[str]:
    """Real samples for the fit benchmark, which reads arrays only so that it runs on a bare GPU host."""
    vessels = {"manifest": data / "vesselmnist3d/cohort399.csv", "positive": "aneurysm"}
    images = {"manifest": data / "edd2020/manifest.csv"}
    options = []
    for cohort, size in ((vessels, 28), (vessels, 32), (vessels, 64), (images, 256), (images, 512)):
        settings = DataSettings(**cohort, size=size, stretch=True, one_row_per_patient=True, cache=scratch / "cache")
        options.append(f"--data={prepare(read_manifest(settings), settings, scratch / str(size)).pixels_file}")
    return options


def arguments_for(data: Path) -> dict[str, list[str | Path]]:
    vessels, images = data / "vesselmnist3d", data / "edd2020"
    return {
        "race": [vessels],
        "curriculum": [images],
        "probe": [images],
        "scoreboard": [data],
        "replay": [],
        "replay_samplers": [],
        "averaging": ["vessels", vessels],
        "ensemble": [],
        "shortcuts": [vessels],
        "fit": ["all"],
        "optimiser": [],
        "preparation": [data],
        "registration": [data],
        "copies": [data],
        "report": [],
        "scale": [],
    }


def main() -> None:
    names = list(arguments_for(Path()))
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", nargs="+", choices=names, default=names)
    options = parser.parse_args()
    arguments = arguments_for(options.data)
    with tempfile.TemporaryDirectory() as scratch:
        if "fit" in options.only:
            arguments["fit"] += prepared_pixels(options.data, Path(scratch))
        for name in options.only:
            print(f"\n## {name}\n", flush=True)
            subprocess.run([sys.executable, "-m", f"benchmarks.{name}", *arguments[name]], check=True)


if __name__ == "__main__":
    main()
