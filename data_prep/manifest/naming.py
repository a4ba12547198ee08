"""When two spellings are one name."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable


def tidy(text: str) -> str:
    """Text without the differences that nobody can see: runs of spaces, invisible marks, how accents are stored."""
    visible = "".join(letter for letter in text if unicodedata.category(letter) != "Cf")
    return " ".join(unicodedata.normalize("NFC", visible).split())


def label_key(text: str) -> str:
    """Equal for two spellings of one class, such as `Polyp` and `polyp `."""
    key = tidy(unicodedata.normalize("NFKC", text)).casefold()
    return key.removesuffix(".") or key


def usual_spellings(texts: Iterable[str]) -> dict[str, str]:
    """Each label key's most frequent spelling. Ties go to the plainest one, never by the order of rows."""
    counts = Counter(map(tidy, texts))
    return {
        label_key(text): text for text in sorted(counts, key=lambda text: (counts[text], -len(text.encode()), text))
    }


def patients_spelt_alike(patients: Iterable[str]) -> list[list[str]]:
    """Ids that may be one person. Taken for two, they could land on both sides of a fold."""
    spellings = defaultdict(list)
    for patient in sorted(set(patients)):
        spellings[label_key(patient)].append(patient)
    return [alike for alike in spellings.values() if len(alike) > 1]
