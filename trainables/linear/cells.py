"""What a cell of a table means, however it is spelt. A cell's meaning depends on no other cell."""

import hashlib
import math
import re
import unicodedata

import numpy as np

# `number` is NaN unless the cell is one. `name` is equal for cells of one meaning, and 0 for a gap.
CELL = np.dtype([("number", "<f8"), ("name", "<u8")])
GAP = 0

# "none" is not among them: it is an answer, as in "symptoms: none".
GAP_WORDS = frozenset(
    {"", "na", "n/a", "n.a", "n/d", "<na>", "#n/a", "#nv", "nan", "null", "?", "-", "--", "\u2013", "\u2014"}
    | {"missing", "unknown", "unk", "not available", "not applicable", "not known", "not recorded", "not reported"}
    | {"not done", "not measured", "not assessed", "no data"}
)
SYNONYMS: dict[str, float | str] = {
    **dict.fromkeys(("yes", "y", "true"), 1.0),
    **dict.fromkeys(("no", "n", "false"), 0.0),
    "m": "male",
    "f": "female",
}
NUMBER = re.compile(r"[-+]?(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][-+]?\d+)?")
IN_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}([ ,.'\u2019])\d{3}(?:\1\d{3})*(?:(?!\1)[.,]\d+)?")


def meaning(cell: str) -> float | str | None:
    """A number, a category's name in one spelling, or None for a gap. A lone comma is a decimal comma."""
    if NUMBER.fullmatch(cell):
        number = float(cell.replace(",", ".")) + 0.0  # -0 is 0
        return number if math.isfinite(number) else cell
    visible = "".join(letter for letter in unicodedata.normalize("NFKC", cell) if unicodedata.category(letter) != "Cf")
    text = " ".join(visible.casefold().replace("\u2212", "-").split()).removesuffix(".")
    if NUMBER.fullmatch(text):
        return meaning(text)
    if grouped := IN_THOUSANDS.fullmatch(text):
        return meaning(text.replace(grouped[1], ""))
    return None if text in GAP_WORDS else SYNONYMS.get(text, text)


def read_cells(texts: np.ndarray) -> np.ndarray:
    """An array of text as an array of CELL. Categories are kept as hashes, so that a model holds nobody's words."""
    listed = texts.ravel().tolist()
    read = {text: _cell(meaning(text)) for text in set(listed)}
    return np.array([read[text] for text in listed], CELL).reshape(texts.shape)


def is_word(cells: np.ndarray) -> np.ndarray:
    """Where a cell is neither a number nor a gap."""
    return np.isnan(cells["number"]) & (cells["name"] != GAP)


def _cell(meant: float | str | None) -> tuple[float, int]:
    if meant is None:
        return math.nan, GAP
    name = int.from_bytes(hashlib.blake2b(repr(meant).encode(), digest_size=8).digest())
    return math.nan if isinstance(meant, str) else meant, name
