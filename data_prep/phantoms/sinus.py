"""Synthetic whole heads whose maxillary sinuses are normal, thickened, or hold a polyp or a cyst."""

import copy
from pathlib import Path
from typing import Any

import numpy as np

from data_prep.manifest.table import write_table
from data_prep.phantoms import head
from data_prep.phantoms.head import AIR, SIDES, SINUS_CENTRE, SINUS_RADII, Blob
from data_prep.readers.nifti import write_nifti
from data_prep.readers.volume import Volume

SPACING = 3.0
MUCOSA = 0.8
REGIONS = {
    "left": {"min": [-47, 28, -66], "max": [-3, 76, -18]},
    "right": {"min": [3, 28, -66], "max": [47, 76, -18], "mirror": True},
}


def write_sinus_cohort(folder: Path, patients: int, seed: int) -> dict[str, Any]:
    """Write heads, a template and a manifest. Returns a study file's `data` section, with paths from `folder`."""
    random, history = np.random.default_rng(seed), np.random.default_rng([seed, 1])
    _write(head.scan(head.average_head(), np.eye(4), SPACING), folder / "template.nii.gz")
    anomalous = random.permutation(np.arange(2 * patients) % 3 == 0).reshape(patients, 2).tolist()
    rows = []
    for number, own in enumerate(anomalous, start=1):
        patient = f"head{number:03}"
        parts = [_varied(part, random) for part in head.head_without_sinuses()]
        for side, anomaly in zip(SIDES.values(), own, strict=True):
            parts += _sinus(side, anomaly, random)
        volume = head.scan(parts, head.random_pose(random, degrees=20, millimetres=12), SPACING)
        volume = head.in_random_axis_order(head.with_scanner_faults(volume, random, noise=0.04), random)
        path, site = f"heads/{patient}.nii.gz", random.choice(["north", "south"])
        _write(volume, folder / path)
        age = round(np.clip(history.normal(52 + 4 * sum(own), 11), 18, 90))
        rows += [
            {"path": path, "patient": patient, "region": side, "label": ("normal", "anomaly")[anomaly], "site": site}
            | {"age": age, "pain": round(np.clip(history.normal(3 + 1.5 * anomaly, 2), 0, 10))}
            for side, anomaly in zip(SIDES, own, strict=True)
        ]
    write_table(folder / "sinuses.csv", rows)
    return {
        "manifest": "sinuses.csv",
        "positive": "anomaly",
        "size": 16,
        "template": "template.nii.gz",
        "regions": copy.deepcopy(REGIONS),
    }


def _write(volume: Volume, path: Path) -> None:
    write_nifti(Volume((volume.voxels * 150).clip(0, 255).astype(np.uint8), volume.affine), path)


def _varied(part: Blob, random: np.random.Generator) -> Blob:
    return Blob(
        part.centre + random.normal(0, 1, 3),
        part.radii + random.normal(0, 0.8, 3),
        part.brightness * random.uniform(0.9, 1.1),
    )


def _sinus(side: int, anomaly: bool, random: np.random.Generator) -> list[Blob]:
    """The mildest findings overlap with normal lining, as they do for a radiologist."""
    centre = SINUS_CENTRE * (side, 1, 1) + random.normal(0, 1.5, 3)
    radii = SINUS_RADII * random.uniform(0.88, 1.12, 3)
    finding = random.choice(["thickening", "polyp", "cyst"]) if anomaly else None
    severity = random.uniform(0.3, 1) if random.random() > 0.2 else 0.0
    lining = random.uniform(0, 2) + 6 * severity * (finding == "thickening")
    parts = [Blob(centre, radii, MUCOSA), Blob(np.add(centre, (0, 0, lining / 2)), radii - lining, AIR)]
    if finding in ("polyp", "cyst"):
        # A cyst is a dome on the floor; a polyp hangs from any wall.
        towards = random.normal(size=3) * (0.3 if finding == "cyst" else 1) - (0, 0, finding == "cyst")
        size = (2 + 11 * severity) * random.uniform(0.85, 1.15, 3)
        place = centre + towards / np.linalg.norm(towards) * (radii - 0.6 * size)
        parts.append(Blob(place, size, 1.0 if finding == "cyst" else MUCOSA))
    return parts
