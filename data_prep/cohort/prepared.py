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
THUMBNAILS_FILE = "thumbnails.npy"
TEMPLATE_FILE = "template.nii.gz"
REGION_IMAGE_FILE = "regions.nii.gz"
QC_FILE = "qc.html"
# The index comes first.
COHORT_FILES = (INDEX_FILE, PIXELS_FILE, MASKS_FILE, THUMBNAILS_FILE, TEMPLATE_FILE, REGION_IMAGE_FILE, QC_FILE)


@dataclass(frozen=True)
class Cohort:
    """Every field but `folder` is saved in the index, under its own name."""

    folder: Path
    kind: Kind
    classes: list[str]  # sorted
    positive: str | None  # set for two classes only
    samples: pd.DataFrame  # all text: sample, patient, label, then region, fold and the user's other columns
    pixel_hashes: list[str]
    lesions: list[list[list[float]]]  # per sample, boxes in prepared pixels: the lower corner, then the upper
    scan_hashes: list[str] = field(default_factory=list)  # of the whole decoded scan, whatever its file format
    signatures: list[str] = field(default_factory=list)  # perceptual hashes, for near copies
    preprocessing: Preprocessing | None = None  # set in every cohort that `prepare` makes
    template_hash: str | None = None  # comparable with scan_hashes
    key: str = ""  # changes with anything that this folder was made from
    affines: list[list[list[float]]] = field(default_factory=list)  # of volumes: from indices to the scan's RAS mm
    uncertain_sides: list[int] = field(default_factory=list)  # the rows whose headers do not tell left from right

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
        """Mapped, read-only. Volumes: float16 (n, files, R, A, S) in [-1, 1]. Images: uint8 (n, 3 * files, y, x)."""
        return np.load(self.pixels_file, mmap_mode="r")

    @property
    def thumbnails(self) -> np.ndarray:
        """Mapped, read-only: of each sample's whole scan. A folder of format 1 has none."""
        return np.load(self.folder / THUMBNAILS_FILE, mmap_mode="r")

    def spacing(self, row: int) -> tuple[float, ...]:
        """The edges of a sample's voxel, for drawing it in its true shape."""
        if self.affines:
            return tuple(np.linalg.norm(np.array(self.affines[row])[:3, :3], axis=0).tolist())
        return (self.preprocessing and self.preprocessing.spacing) or (1.0,) * (self.pixels.ndim - 2)

    def lesion_mask(self, row: int) -> np.ndarray | None:
        """Where a sample's lesions lie, as booleans in its prepared shape; None where it has no mark."""
        if not self.lesions[row]:
            return None
        packed = np.load(self.folder / MASKS_FILE, mmap_mode="r")[row]
        return np.unpackbits(packed, axis=-1, count=self.pixels.shape[-1]).astype(bool)
