"""A prepared cohort as it lies in a folder. Row i of everything is the same sample, in order of sample id."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

Kind = Literal["volume", "image"]


@dataclass(frozen=True)
class Cohort:
    folder: Path
    kind: Kind
    classes: list[str]  # sorted
    positive: str | None  # set for two classes only
    samples: pd.DataFrame  # all text: sample, patient, label, then region, fold and the user's other columns
    pixel_hashes: list[str]
    lesions: list[list[list[float]]]  # per sample, boxes (x_min, y_min, x_max, y_max) in prepared pixels

    @classmethod
    def open(cls, folder: Path) -> "Cohort":
        saved = json.loads((folder / "cohort.json").read_text(encoding="utf-8"))
        return cls(folder=folder, **{**saved, "samples": pd.DataFrame(saved["samples"])})

    @property
    def pixels_file(self) -> Path:
        return self.folder / "pixels.npy"

    @property
    def pixels(self) -> np.ndarray:
        """Mapped, read-only. Volumes: float16 (n, 1, R, A, S) in [-1, 1]. Images: uint8 (n, 3, y, x)."""
        return np.load(self.pixels_file, mmap_mode="r")

    def lesion_mask(self, row: int) -> np.ndarray | None:
        """Where a sample's lesions lie, as booleans in its prepared shape; None where it has no mark."""
        raise NotImplementedError
