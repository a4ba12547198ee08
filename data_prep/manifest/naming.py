"""When two spellings are one name, and the default ids of scans."""

import itertools
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path

from data_prep.formats import stem_of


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


def scan_ids(files: Iterable[Path]) -> dict[Path, str]:
    """Each file's stem, with as many parent folders as it takes to tell equal stems apart."""
    namesakes = defaultdict(list)
    for file in set(files):
        namesakes[tidy(stem_of(file))].append(file)
    ids: dict[Path, str] = {}
    for stem, group in namesakes.items():
        levels = zip(*(file.parent.parts for file in group), strict=False)
        shared = len(list(itertools.takewhile(lambda names: len(set(names)) == 1, levels)))
        one_a_folder = len({file.parent for file in group}) == len(group)
        parts = [(*file.parent.parts[shared:], stem if one_a_folder else file.name) for file in group]
        depth = 1
        while len({own[-depth:] for own in parts}) < len(set(parts)):
            depth += 1
        ids |= {file: tidy("/".join(own[-depth:])) for file, own in zip(group, parts, strict=True)}
    return ids
