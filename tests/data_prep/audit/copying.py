"""The ways in which a picture or a volume comes to be copied."""

import io

import numpy as np
import pandas as pd
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage
from sklearn.metrics import euclidean_distances, roc_auc_score

from data_prep.cohort.prepare import prepare
from data_prep.manifest.table import write_table
from orchestrator.search.folds import plan_folds
from orchestrator.search.study_plan import StudyPlan
from orchestrator.study.reading import build_study


def cropped(image, random, most=0.15):
    """Up to `most` of the edge goes from each side."""
    left, top, right, bottom = random.uniform(0, most, 4) * np.tile(image.size, 2)
    return image.crop((int(left), int(top), int(image.width - right), int(image.height - bottom)))


def resized(image, random):
    return image.resize((random.uniform(0.4, 1.3, 2) * image.size).astype(int).tolist())


def recompressed(image, random):
    image.save(file := io.BytesIO(), "JPEG", quality=int(random.integers(20, 70)))
    return Image.open(file).convert("RGB")


def captioned(image, random):
    """Text on a bar that covers the foot of the picture, or is added below it."""
    bar = int(random.uniform(0.08, 0.15) * image.height)
    page = Image.new("RGB", (image.width, image.height + bar * int(random.integers(2))))
    page.paste(image)
    pen, font = ImageDraw.Draw(page), ImageFont.load_default(max(0.7 * bar, 4))
    pen.rectangle((0, page.height - bar, *page.size), "black")
    pen.text((2, page.height - bar), f"Figure {random.integers(99)}. Case {random.integers(9999)}", "white", font)
    return page


def flipped(image, random):
    return image.transpose(list(Image.Transpose)[random.integers(7)])


def brightened(image, random):
    gain, gamma = random.uniform(0.7, 1.3, 2)
    return image.point(lambda value: min(255, round(255 * gain * (value / 255) ** gamma)))


def tilted(image, random):
    return image.rotate(random.uniform(-8, 8), Image.Resampling.BILINEAR)


def all_four(image, random):
    for change in (cropped, captioned, resized, recompressed):
        image = change(image, random)
    return image


CHANGES = [cropped, resized, recompressed, captioned, flipped, brightened, tilted, all_four]


def copied_volume(voxels, random):
    """Cropped by up to a tenth a side, resampled, mirrored and on another intensity scale."""
    cuts = (random.uniform(0, 0.1, (2, 3)) * voxels.shape).astype(int)
    kept = voxels[tuple(map(slice, cuts[0], voxels.shape - cuts[1]))].astype(np.float32)
    return 3 * ndimage.zoom(kept, random.uniform(0.8, 1.4, 3), order=1)[::-1] + 100


def plant(pictures, folder, random, changes=(cropped, resized, recompressed, captioned, all_four)):
    """A study of each picture and its copies, each file a patient. A picture and its copies share one random label.

    Returns the study file's content, and for each sample the picture that it came from.
    """
    rows, families = [], {}
    for family, (picture, label) in enumerate(zip(pictures, random.permutation(len(pictures)) % 2, strict=True)):
        for copy in [picture, *(change(picture, random) for change in changes)]:
            families[name := f"{random.integers(16**10):010x}"] = family
            copy.save(folder / f"{name}.bmp")
            rows.append({"path": f"{name}.bmp", "patient": name, "label": "ab"[label]})
    write_table(folder / "planted.csv", rows)
    data = {"manifest": folder / "planted.csv", "positive": "a", "size": 16, "stretch": True, "cache": folder / "cache"}
    return {"data": data, "methods": {"unused": {"recipe": "contrastive"}}}, families


def memorised(content, families, near_copies, draws):
    """For each fresh draw of the labels, the held-out AUROC of taking the nearest training picture's label.

    Also the most families that a draw's folds split.
    """
    plan = StudyPlan.of(build_study(content | {"data": content["data"] | {"near_copies": near_copies}}))
    cohort = prepare(plan.manifest, plan.study.data, content["data"]["manifest"].parent / "prepared")
    distances = euclidean_distances(cohort.pixels.reshape(len(cohort.samples), -1).astype(np.float32))
    family, units = cohort.samples["sample"].map(families).to_numpy(), plan.audited(cohort).audit.units
    aurocs, split = [], 0
    for seed in range(draws):
        labels = (np.random.default_rng(seed).permutation(family.max() + 1) % 2)[family]
        samples = cohort.samples.assign(label=np.array(["a", "b"])[labels])
        fold = plan_folds(samples, plan.study, units)[0].fold
        aurocs.append(roc_auc_score(labels, labels[np.where(fold[:, None] == fold, np.inf, distances).argmin(axis=1)]))
        split = max(split, int((pd.Series(fold).groupby(family).nunique() > 1).sum()))
    return np.array(aurocs), split
