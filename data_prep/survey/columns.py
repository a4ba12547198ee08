"""Which columns of a manifest hold scans, and which hold masks."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from data_prep.manifest.headers import header_key
from data_prep.manifest.locating import locate
from data_prep.readers.formats import is_series, kind_of

MASK_HEADER = re.compile(r"mask|(^|_)(seg|roi|label|annotation|contour|gt(_|$))")
CELLS_TRIED = 20


@dataclass(frozen=True)
class FileColumns:
    """Headers, as the manifest spells them."""

    scans: list[str]  # one for each channel; empty if no column names a scan
    mask: str | None
    unused: list[str]  # further scans, beside a `path` column

    @classmethod
    def of(cls, table: pd.DataFrame, folder: Path) -> "FileColumns":
        by_key = {header_key(header): header for header in table.columns}
        files = [
            header
            for key, header in by_key.items()
            if key not in ("patient", "sample", "label") and _holds_scans(table[header], folder)
        ]
        masks = [header for header in files if MASK_HEADER.search(header_key(header))]
        scans = [header for header in files if header not in masks]
        mask = by_key.get("mask") or (masks[0] if len(masks) == 1 else None)
        if path := by_key.get("path"):
            return cls([path], mask, [header for header in scans if header != path])
        return cls(scans, mask, [])


def _holds_scans(cells: pd.Series, folder: Path) -> bool:
    files = (locate(cell, folder) for cell in cells[cells != ""].head(CELLS_TRIED))
    # os.path, as Path.exists raises on an overlong name, such as a column of notes gives.
    return any(is_series(file) if file.is_dir() else kind_of(file) for file in files if os.path.exists(file))  # noqa: PTH110
