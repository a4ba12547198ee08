"""A prepared cohort as it lies in a folder. Row i of everything is the same sample, in order of sample id."""

import json
from dataclasses import dataclass, field, fields
from pathlib import Path

import numpy as np
import pandas as pd

from data_prep.settings import Kind, Preprocessing

INDEX_FILE = "cohort.json"
PIXELS_FILE = "pixels.npy"
MASKS_FILE = "lesion_masks.npy"
TEMPLATE_FILE = "template.nii.gz"
REGION_IMAGE_FILE = "regions.nii.gz"
QC_FILE = "qc.html"
COHORT_FILES = (INDEX_FILE, PIXELS_FILE, MASKS_FILE, TEMPLATE_FILE, REGION_IMAGE_FILE, QC_FILE)  # the index first


@dataclass(frozen=True)
class Cohort:
    """Every field but `folder` is saved in the index, under its own name."""

    folder: Path
    kind: Kind
    classes: list[str]  # sorted
    positive: str | None  # set for two classes only
    samples: pd.DataFrame  # all text: sample, patient, label, then region, fold and the user's other columns
    pixel_hashes: list[str]
    lesions: list[list[list[float]]]  # per sample, boxes (x_min, y_min, x_max, y_max) in prepared pixels
    scan_hashes: list[str] = field(default_factory=list)  # of the whole decoded scan, whatever its file format
    signatures: list[str] = field(default_factory=list)  # perceptual hashes, for near copies
    preprocessing: Preprocessing | None = None  # set in every cohort that `prepare` makes
    template_hash: str | None = None  # comparable with scan_hashes
    key: str = ""  # changes with anything that this folder was made from

    @classmethod
    def open(cls, folder: Path) -> "Cohort":
        saved = json.loads((folder / INDEX_FILE).read_text(encoding="utf-8"))
        preprocessing = Preprocessing.model_validate(saved["preprocessing"]) if "preprocessing" in saved else None
        return cls(folder=folder, **saved | {"samples": pd.DataFrame(saved["samples"]), "preprocessing": preprocessing})

    def write_index(self) -> None:
        saved = {own.name: getattr(self, own.name) for own in fields(self) if own.name != "folder"}
        saved["samples"] = self.samples.to_dict("list")
        (self.folder / INDEX_FILE).write_text(json.dumps(saved, default=Preprocessing.to_json), encoding="utf-8")

    @property
    def pixels_file(self) -> Path:
        return self.folder / PIXELS_FILE

    @property
    def pixels(self) -> np.ndarray:
        """Mapped, read-only. Volumes: float16 (n, 1, R, A, S) in [-1, 1]. Images: uint8 (n, 3, y, x)."""
        return np.load(self.pixels_file, mmap_mode="r")

    def lesion_mask(self, row: int) -> np.ndarray | None:
        """Where a sample's lesions lie, as booleans in its prepared shape; None where it has no mark."""
        if not self.lesions[row]:
            return None
        packed = np.load(self.folder / MASKS_FILE, mmap_mode="r")[row]
        return np.unpackbits(packed, axis=-1, count=len(packed)).astype(bool)
