"""What the manifest hands to sampling."""

from dataclasses import dataclass
from pathlib import Path

from data_prep.manifest.marks import Mark


@dataclass(frozen=True)
class Source:
    """Where a sample's pixels come from."""

    file: Path
    written: str  # the path as the manifest spells it
    rows: tuple[int, ...]
    region: str | None  # set where the sample is cut from a registered scan
    marks: tuple[Mark, ...]
