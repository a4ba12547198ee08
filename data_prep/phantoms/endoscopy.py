"""Synthetic nasal endoscopy: mucosa in a round field of view, with a smooth pale polyp or a knobbly papilloma."""

from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from scipy import ndimage

from data_prep.manifest.marks import BOX_ROLES, MARK_ROLES, POINT_ROLES
from data_prep.manifest.table import write_table

SIZE = 96
CLASSES = ("normal", "polyp", "papilloma")
USUAL_AGES = {"normal": 40, "polyp": 52, "papilloma": 64}
MUCOSA = np.array([0.75, 0.38, 0.36])
LESION_COLOURS = {"polyp": np.array([0.88, 0.8, 0.58]), "papilloma": np.array([0.8, 0.55, 0.75])}
Y, X = np.mgrid[:SIZE, :SIZE] + 0.5


def write_endoscopy_cohort(folder: Path, patients: int, seed: int) -> dict[str, Any]:
    """Write images, masks and a manifest. Returns a study file's `data` section, with paths from `folder`."""
    random, history = np.random.default_rng(seed), np.random.default_rng([seed, 1])
    for part in ("images", "masks"):
        (folder / part).mkdir(parents=True, exist_ok=True)
    rows = []
    for number, label in enumerate(random.permutation(np.resize(CLASSES, patients)).tolist(), start=1):
        patient, tint = f"nose{number:03}", random.normal(0, 0.035, 3)
        scope = random.choice(["rigid", "flexible"])
        age = round(np.clip(history.normal(USUAL_AGES[label], 12), 18, 90))
        for view in range(1, random.integers(3, 6)):
            name = f"{patient}_{view}"
            pixels, lesions = _view(label, tint, random)
            Image.fromarray(pixels).save(folder / f"images/{name}.jpg", quality=92)
            row = {"path": f"images/{name}.jpg", "patient": patient, "label": label, "scope": scope, "age": age}
            marks = [_mark(lesion, folder, f"masks/{name}_{index}.png", random) for index, lesion in enumerate(lesions)]
            rows += [row | dict.fromkeys(MARK_ROLES, "") | mark for mark in list(filter(None, marks)) or [{}]]
    write_table(folder / "endoscopy.csv", rows)
    return {"manifest": "endoscopy.csv", "size": SIZE}


def _texture(random: np.random.Generator, width: float) -> np.ndarray:
    field = ndimage.gaussian_filter(random.normal(size=(SIZE, SIZE)), width)
    return field[..., None] / field.std()


def _spot(random: np.random.Generator, radius: float) -> np.ndarray:
    """Distance from a random place near the middle, with 1 on the rim of an ellipse of about this radius."""
    (x, y), (across, down) = random.uniform(0.3, 0.7, 2) * SIZE, radius * random.uniform(0.8, 1.25, 2)
    return np.hypot((X - x) / across, (Y - y) / down)[..., None]


def _view(label: str, tint: np.ndarray, random: np.random.Generator) -> tuple[np.ndarray, list[np.ndarray]]:
    picture = (MUCOSA + tint) * (1 + 0.1 * _texture(random, 8) + 0.07 * _texture(random, 2.5))
    picture *= 1 - 0.8 * np.exp(-(_spot(random, 12) ** 2))  # the airway
    # Mucus, in any class, looks a little like a faint polyp.
    picture += random.uniform(0, 0.35) * np.exp(-(_spot(random, 10) ** 2)) * (LESION_COLOURS["polyp"] - picture)
    lesions = []
    for _ in range(0 if label == "normal" else 1 + (random.random() < 0.15)):
        knobbly = label == "papilloma"
        distance = _spot(random, random.uniform(10, 20)) + 0.12 * knobbly * _texture(random, 2)
        surface = (LESION_COLOURS[label] + tint) * (1.05 - 0.2 * distance**2 + 0.16 * knobbly * _texture(random, 1))
        strength = random.uniform(0.5, 1) if random.random() > 0.15 else 0.1
        picture += strength * np.clip((1 - distance) * 6, 0, 1) * (surface - picture)
        lesions.append(distance[..., 0] < 1)
    x, y = random.normal(SIZE / 2, 1.5, 2)
    rim = np.hypot(X - x, Y - y)[..., None] / (SIZE * random.uniform(0.45, 0.5))
    picture = picture * random.uniform(0.85, 1.1) * (1 - 0.3 * rim**2) + random.normal(0, 0.015, picture.shape)
    return (255 * (picture * (rim < 1)).clip(0, 1)).astype(np.uint8), lesions


def _mark(lesion: np.ndarray, folder: Path, mask_path: str, random: np.random.Generator) -> dict[str, Any]:
    y, x = np.nonzero(lesion)
    style = random.choice(["mask", "box", "point", "none"], p=[0.4, 0.3, 0.2, 0.1])
    if style == "mask":
        Image.fromarray(lesion).save(folder / mask_path)
        return {"mask": mask_path}
    if style == "box":
        return dict(zip(BOX_ROLES, (x.min(), y.min(), x.max() + 1, y.max() + 1), strict=True))
    return dict(zip(POINT_ROLES, (round(x.mean()), round(y.mean())), strict=True)) if style == "point" else {}
