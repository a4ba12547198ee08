"""The search for near copies: python -m benchmarks.copies DATA [--only scale sets planted]

DATA holds the folders edd2020, breast_usg, lidc_nodules and vesselmnist3d, each with a manifest.csv.
scale: processor time, and the copies found, as EDD2020 and copies of it are hidden among synthetic pictures.
sets: the groups in each set as it comes.
planted: what a learner that only memorises scores on copies with random labels, on a study's own folds.
"""

import argparse
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from data_prep.audit.blur import blurred
from data_prep.audit.copies import near_pairs
from data_prep.audit.groups import leaders, units_of
from data_prep.audit.links import find_links, without_chains
from data_prep.cohort.prepare import prepare
from data_prep.manifest.samples import read_manifest
from data_prep.sampling.thumbnails import image_thumbnail
from data_prep.settings import DataSettings
from tests.data_prep.audit.copying import CHANGES, memorised, plant

SETS = {"edd2020": None, "breast_usg": None, "lidc_nodules": "malignant", "vesselmnist3d": "aneurysm"}


def originals(data: Path) -> list[Image.Image]:
    files = sorted((data / "edd2020/images").iterdir())
    return [Image.open(file).convert("RGB") for file in files if file.stem != "EDD2020_AJ0020"]  # AJ0019 again


def synthetic(random: np.random.Generator) -> np.ndarray:
    noise = random.standard_normal((48, 48), np.float32)
    return (128 + 60 * blurred(noise, 0.015, 96) + 250 * blurred(noise, 0.05, 96)).clip(0, 255).astype(np.uint8)


def scale(data: Path, sizes: list[int]) -> None:
    random, pictures = np.random.default_rng(0), originals(data)
    changes = [CHANGES[number % len(CHANGES)] for number in range(len(pictures))]
    copies = [change(picture, random) for change, picture in zip(changes, pictures, strict=True)]
    thumbnails = list(map(image_thumbnail, pictures + copies))
    for size in sizes:
        thumbnails += [synthetic(random) for _ in range(size - len(thumbnails))]
        patients, start = np.arange(size), time.process_time()
        links = without_chains(find_links(thumbnails, patients), patients, 2)
        seconds, leader = time.process_time() - start, leaders(size, (link[:2] for link in links))
        missed = [change.__name__ for a, change in enumerate(changes) if leader[a] != leader[a + len(changes)]]
        print(
            f"{size:,} images: {seconds:.1f} s, {1000 * seconds / size:.2f} ms each; {len(missed)} of {len(changes)} "
            f"copies missed {dict(Counter(missed))}; {sum(link.second >= 2 * len(changes) for link in links)} false "
            f"links to synthetic pictures; largest group {max(Counter(leader).values())}",
            flush=True,
        )


def sets(data: Path, scratch: Path) -> None:
    for name, positive in SETS.items():
        manifest = data / name / "manifest.csv"
        settings = DataSettings(manifest=manifest, positive=positive, one_row_per_patient=True, size=8, cache=scratch)
        cohort = prepare(read_manifest(settings), settings, scratch / name)
        patients = cohort.samples["patient"].tolist()
        pairs, alike = near_pairs(cohort, patients)
        sizes = pd.Series(patients).groupby(units_of(patients, (pair.rows for pair in pairs))).nunique()
        print(f"{name}: {len(pairs)} pairs, {len(alike)} look-alikes, group sizes {sizes.value_counts().to_dict()}")


def planted(data: Path, scratch: Path) -> None:
    study, families = plant(originals(data)[::4], scratch, np.random.default_rng(0))
    for near_copies in ("group", "ignore"):
        aurocs, split = memorised(study, families, near_copies, draws=20)
        spread = f"{aurocs.mean():.3f} (SD {aurocs.std(ddof=1):.3f})"
        print(f"{near_copies}: AUROC {spread}; {split} pictures have copies in two folds")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", nargs="+", choices=(names := ["scale", "sets", "planted"]), default=names)
    parser.add_argument("--sizes", nargs="+", type=int, default=[1_000, 10_000, 100_000])
    options = parser.parse_args()
    if "scale" in options.only:
        scale(options.data, options.sizes)
    for check in (sets, planted):
        if check.__name__ in options.only:
            with tempfile.TemporaryDirectory() as scratch:
                check(options.data, Path(scratch))


if __name__ == "__main__":
    main()
