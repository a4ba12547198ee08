"""The ids that scans get where the manifest has no sample column."""

import itertools
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from data_prep.manifest.naming import tidy
from data_prep.readers.formats import stem_of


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
