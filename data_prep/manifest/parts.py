"""The parts of a single split, as a manifest's fold column may name them."""

import pandas as pd

from data_prep.manifest.naming import label_key

PARTS = ("test", "validation", "train")  # by fold number
_SPELLINGS = {"test": 0, "testing": 0, "validation": 1, "val": 1, "valid": 1, "train": 2, "training": 2}


def part_names(cells: pd.Series) -> pd.Series:
    """Each cell's part, as PARTS spells it; missing where it names none."""
    return cells.str.strip().map(label_key).map({word: PARTS[number] for word, number in _SPELLINGS.items()})


def part_numbers(cells: pd.Series) -> pd.Series | None:
    """None unless the cells name all three parts, and nothing else."""
    names = part_names(cells)
    return names.map(PARTS.index) if set(names) == set(PARTS) else None
