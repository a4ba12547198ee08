"""Finding the pairs of samples that are copies or near copies of each other."""

import json
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from data_prep.audit.links import Link, find_links, without_chains
from data_prep.cohort.prepared import Cohort
from data_prep.files import whole_file
from data_prep.hashing import bytes_digest, file_digest

LINKS_FILE = ".nestfold/copies.json"


class Pair(NamedTuple):
    """Two rows of a cohort."""

    first: int
    second: int
    agreement: float = 1.0
    same_place: bool = True  # false where their scans are copies, but the samples may be different parts of them

    @property
    def rows(self) -> tuple[int, int]:
        return self.first, self.second


def equal_pairs(hashes: Sequence[str]) -> list[Pair]:
    """Each row with the first one that it repeats."""
    return [Pair(first, later) for first, *others in _rows_by(hashes) for later in others]


def near_pairs(cohort: Cohort, patients: Sequence[str]) -> tuple[list[Pair], list[Pair]]:
    """The samples whose scans are near copies, and those that only look alike."""
    scans = _rows_by(cohort.scan_hashes)
    firsts = [rows[0] for rows in scans]
    owners = np.unique(patients, return_inverse=True)[1][firsts]
    links = _links(cohort, firsts, owners)
    copies = without_chains(links, owners, 2 if cohort.kind == "image" else 3)
    regions = cohort.samples["region"].tolist() if "region" in cohort.samples else [""] * len(patients)

    def pairs(link: Link) -> Iterator[Pair]:
        one, other = scans[link.first], scans[link.second]
        places = [{regions[row]: row for row in rows} for rows in (one, other)]
        if len(one) == len(other) == 1:
            yield Pair(one[0], other[0], link.correlation)
        elif list(map(len, places)) == [len(one), len(other)] and (shared := sorted(places[0].keys() & places[1])):
            yield from (Pair(places[0][region], places[1][region], link.correlation) for region in shared)
        else:
            yield Pair(one[0], other[0], link.correlation, same_place=False)

    alike = sorted(set(links) - set(copies))
    return [pair for link in copies for pair in pairs(link)], [next(pairs(link)) for link in alike]


def _rows_by(keys: Iterable[Hashable]) -> list[list[int]]:
    rows = defaultdict(list)
    for row, key in enumerate(keys):
        rows[key].append(row)
    return list(rows.values())


def _links(cohort: Cohort, rows: list[int], owners: np.ndarray) -> list[Link]:
    """Kept with the cohort, so that a resumed run is quick, and has the same folds whatever the machine's rounding."""
    code = [file_digest(file) for file in sorted(Path(__file__).parent.glob("*.py"))]
    file, key = cohort.folder / LINKS_FILE, bytes_digest(json.dumps([cohort.key, code]).encode())
    with suppress(OSError, ValueError, LookupError, TypeError):
        return [Link(*link) for link in json.loads(file.read_bytes())[key]]
    thumbnails = np.asarray(cohort.thumbnails)
    with threadpool_limits(1):  # the products are tiny, and more threads only wait for each other
        links = find_links([thumbnails[row] for row in rows], owners)
    with suppress(OSError), whole_file(file) as scratch:
        scratch.write_text(json.dumps({key: links}), encoding="utf-8")
    return links
