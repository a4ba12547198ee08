"""When two spellings are one name."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable

WHOLE_NUMBER = re.compile(
    r"([-+]?\d+)(?:\.0+|,00?)"
)  # as a program writes it in a column that it took for real numbers
SIDES = frozenset(
    {"left", "right", "lt", "rt", "links", "rechts", "upper", "lower", "superior", "inferior", "anterior", "posterior"}
)
MONTH = "(?:Jan|Feb|Mar|Mär|Mrz|Apr|May|Mai|Jun|Jul|Aug|Sep|Oct|Okt|Nov|Dec|Dez)"
MANGLINGS = {
    "a number in scientific notation": r"\d(?:[.,]\d+)?[eE][-+]\d+",
    "a date": rf"\d\d?(?:-|\. ?){MONTH}(?:-\d+)?|{MONTH}[- ]\d\d|\d\d?월 \d\d?일|\d\d?[/.]\d\d?[/.](?:19|20)\d\d"
    r"|(?:19|20)\d\d[-/][01]\d[-/][0-3]\d(?: 00:00:00)?",
    "an error of a formula": r"#+|#N/A|#[A-Z/0]+[!?]",
}


def legible(name: str) -> str:
    """A file's name as text. Bytes that are not UTF-8, which Python gives as surrogates, are read as Latin-1."""
    return name if name.isascii() else re.sub("[\udc80-\udcff]", lambda byte: chr(ord(byte[0]) - 0xDC00), name)


def tidy(text: str) -> str:
    """Text without the differences that nobody can see: runs of spaces, invisible marks, how accents are stored."""
    visible = "".join(letter for letter in legible(text) if unicodedata.category(letter) != "Cf")
    return " ".join(unicodedata.normalize("NFC", visible).split())


def label_key(text: str) -> str:
    """Equal for two spellings of one class, such as `Polyp` and `polyp `, or `1` and `1.0`."""
    key = tidy(unicodedata.normalize("NFKC", text)).casefold()
    return whole[1] if (whole := WHOLE_NUMBER.fullmatch(key)) else key.removesuffix(".") or key


def usual_spellings(texts: Iterable[str]) -> dict[str, str]:
    """Each label key's most frequent spelling. Ties go to the plainest one, never by the order of rows."""
    counts = Counter(map(tidy, texts))
    return {
        label_key(text): text for text in sorted(counts, key=lambda text: (counts[text], -len(text.encode()), text))
    }


def name_sides(labels: Iterable[str]) -> bool:
    """Whether some class is a side or a direction, as `kidney_left` is, so that a mirrored sample may be another."""
    words = {word.casefold() for label in labels for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", label)}
    return not SIDES.isdisjoint(words) or {"l", "r"} <= words


def patients_spelt_alike(patients: Iterable[str]) -> list[list[str]]:
    """Ids that may be one person. Taken for two, they could land on both sides of a fold."""
    keys = {patient: label_key(patient) for patient in sorted(set(patients))}
    # 007 and 7 are two people, but 7.0 has been through a program that drops zeros, and may be either.
    as_numbers = {key.lstrip("0") for patient, key in keys.items() if WHOLE_NUMBER.fullmatch(patient)}
    spellings = defaultdict(list)
    for patient, key in keys.items():
        spellings[key.lstrip("0") if key.lstrip("0") in as_numbers else key].append(patient)
    return [alike for alike in spellings.values() if len(alike) > 1]


def mangled_ids(patients: Iterable[str]) -> dict[str, str]:
    """Ids that a spreadsheet has rewritten, which merges some people and splits others, each with the fault's words."""
    ids = sorted(set(patients))
    forms = {own: form for form, pattern in MANGLINGS.items() for own in filter(re.compile(pattern).fullmatch, ids)}
    long = [own for own in ids if len(own) > 15 and own.isdecimal()]
    if len(long) > 2 and not any(own[15:].strip("0") for own in long):
        forms |= dict.fromkeys(long, "a number rounded to 15 digits")
    return {
        own: f"the patient {own!r} looks like {form}, so a spreadsheet may have changed it. Import the original ids "
        "again as text or, if this is the true id, put a letter before it"
        for own, form in forms.items()
    }
