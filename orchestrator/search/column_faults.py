"""What can be wrong with one column's cells. Each function gives the words that follow its name in a message."""

import re
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from data_prep.manifest.headers import header_key
from data_prep.readers.formats import KNOWN_SUFFIXES
from trainables.linear.cells import GAP, is_word

ROWS_SHOWN = 5
MOST_GRADES = 10  # a column with more numbers than this is a measurement
FEWEST_NUMBERS = 3  # fewer may be codes, or yes and no
GRADE = re.compile(r"\d+ ?(?:[a-e]\d?|\+)|[<>\u2264\u2265]=? ?\d+", re.IGNORECASE)  # 4a, 3+, >3
QUANTITY = re.compile(r"([<>\u2264\u2265~]?)=? ?([-+]?\d+(?:[.,]\d+)?) ?(\D*[23]?)")  # <0.5, 45 y, 3 cm3
THOUSANDS_OR_DECIMAL = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
PLAIN_POINT = re.compile(r"[-+]?(?:0?\.\d+|\d+\.(?:\d\d?|\d{4,}))")
WITH_COMMA = re.compile(r"[-+]?[\d. ]*,\d+(?:[eE][-+]?\d+)?")
GAP_CODES = (-9999, -999, -99, 999, 9999, 99999)
ID_HEADER = re.compile(r"(^|_)(id|uid|mrn|accession)(_|$)")
FOLD_HEADER = re.compile(r"((cv|outer|inner|data)_)?(fold|split)(_?\d+|_\(unused\))?")
OWN_SHARE = 0.8  # of rows whose value no other patient has, in a column of names


def has_decimal_commas(texts: np.ndarray) -> bool:
    values = {text.strip() for text in texts.ravel() if "," in text}
    return any(WITH_COMMA.fullmatch(text) and not THOUSANDS_OR_DECIMAL.fullmatch(text) for text in values)


def ambiguous_number(texts: np.ndarray, places: Sequence[str], *, beside_decimal_commas: bool) -> str | None:
    """Such as 1,234 in a column with no plain decimal comma, or 1.234 in a table that has one."""
    doubtful = "" if has_decimal_commas(texts) else ","
    # A point that is not before three digits can only be a decimal point, and speaks for its column.
    pointed = (text.strip() for text in texts if "." in text)
    if beside_decimal_commas and not (doubtful and any(map(PLAIN_POINT.fullmatch, pointed))):
        doubtful += "."
    for mark in doubtful:
        marked = ((row, text) for row, text in enumerate(texts) if mark in text)
        if rows := [row for row, text in marked if THOUSANDS_OR_DECIMAL.fullmatch(text.strip())]:
            return (
                f"has {_shown(rows, texts, places)}, where {mark!r} may mark decimals or thousands. "
                "Write the table's numbers with decimal points, and no marks for thousands"
            )
    return None


def mixed_cells(texts: np.ndarray, cells: np.ndarray, places: Sequence[str]) -> str | None:
    """Text among measurements, which would turn every number into a category."""
    worded = np.flatnonzero(is_word(cells)).tolist()
    if not worded:
        return None
    plain = set(cells["number"][np.isfinite(cells["number"])])
    by_unit: dict[str, set[float]] = defaultdict(set)
    odd = [row for row in worded if not GRADE.fullmatch(texts[row])]
    for row in odd:
        if found := QUANTITY.fullmatch(texts[row]):
            by_unit[found[3].casefold()].add(float(found[2].replace(",", ".")))
    if len(plain.union(*by_unit.values())) > MOST_GRADES:
        odd = worded
    elif max(map(len, [plain, *by_unit.values()])) < FEWEST_NUMBERS:
        return None
    if not odd:
        return None
    if merged := [row for row in odd if "; " in texts[row]]:
        return (
            f"holds numbers, but has {_shown(merged, texts, places)}. Where a sample has several rows, "
            "give them all the same number, such as that of its largest lesion"
        )
    return (
        f"holds numbers, but has {_shown(odd, texts, places)}. Write one number alone, with no unit and no < or >, "
        "or leave the cell empty. If the values are categories, begin each with a letter"
    )


def stand_in_for_gaps(texts: np.ndarray, cells: np.ndarray, places: Sequence[str]) -> str | None:
    """Such as 999 among ages."""
    numbers = cells["number"]
    coded = np.isin(numbers, GAP_CODES)
    others = numbers[np.isfinite(numbers) & ~coded]
    if not (coded.any() and len(others)) or is_word(cells).any():
        return None
    far = coded & (np.abs(numbers - numbers.clip(others.min(), others.max())) > np.ptp(others))
    far |= coded & (numbers < 0) & (others.min() >= 0)
    if rows := np.flatnonzero(far).tolist():
        return (
            f"has {_shown(rows, texts, places)}, far from its other values, which looks like a code for a gap. "
            "Leave the cell empty or, if it is a measurement, change it by a trifle"
        )
    return None


def identifier(header: str, texts: np.ndarray, cells: np.ndarray, patients: np.ndarray) -> str | None:
    """A column that says which case a row is, or where it is used, and nothing about it."""
    given = cells["name"] != GAP
    example = f"such as {texts[given][0]!r}"
    if FOLD_HEADER.fullmatch(header_key(header)):
        return f"assigns folds ({example}), and says nothing about a case"
    if all(text.lower().endswith(tuple(KNOWN_SUFFIXES)) for text in texts[given]):
        return f"names files ({example}), and says nothing about a case"
    worded = is_word(cells).any()
    numbers = np.unique(cells["number"][given])
    counts_up = not worded and len(numbers) > 2 * MOST_GRADES and (np.diff(numbers) == 1).all()
    # An id is a whole number. Radiomics has a texture called Id.
    named_id = ID_HEADER.search(header_key(header)) and not (numbers % 1).any()
    if not (worded or counts_up or named_id):
        return None
    _, values = np.unique(cells["name"][given], return_inverse=True)
    owners = np.bincount(np.unique(np.stack([values, patients[given]]), axis=1)[0])
    if len(owners) > MOST_GRADES and (owners[values] == 1).mean() > OWN_SHARE:
        return f"has another value for nearly every patient ({example}), as an id, a date or a note has"
    return None


def _shown(rows: list[int], texts: np.ndarray, places: Sequence[str]) -> str:
    listed = ", ".join(f"{texts[row]!r} in {places[row]}" for row in rows[:ROWS_SHOWN])
    return listed + (f" and {len(rows) - ROWS_SHOWN:,} more" if len(rows) > ROWS_SHOWN else "")
