"""The links between scans that are copies of each other, told from those that only look alike."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from data_prep.audit.agreement import agreement
from data_prep.audit.groups import leaders
from data_prep.audit.proposals import proposals

# By the number of axes, the least evidence of a copy, then what is asked in turn inside a group that is too large.
# Where all of both scans holds detail, they are correlations of 0.55, 0.82, 0.92, 0.976 and 0.994; and 0.87 onwards.
BARS = {2: (0.62, 1.15, 1.6, 2.2, 2.9), 3: (1.35, 1.6, 2.2, 2.9)}
STRONG = 1.6
WITHIN_A_PATIENT = 1.15  # a patient's other views are alike without being copies
ALWAYS_PLAUSIBLE = 12  # patients in a group


class Link(NamedTuple):
    first: int
    second: int
    correlation: float
    evidence: float


def find_links(thumbnails: Sequence[np.ndarray], patients: np.ndarray) -> list[Link]:
    """Between scans, given the number of each one's patient. No label is seen."""
    links: dict[tuple[int, int], Link] = {}
    for a, b, pose in proposals(thumbnails, patients):
        known = links[a, b].evidence if (a, b) in links else 0
        if known < STRONG:
            correlation, evidence = agreement(thumbnails[a], thumbnails[b], pose)
            if evidence >= max(known, BARS[len(pose) - 1][0], WITHIN_A_PATIENT * (patients[a] == patients[b])):
                links[a, b] = Link(a, b, round(correlation, 3), round(evidence, 3))
    return sorted(links.values())


def without_chains(links: list[Link], patients: np.ndarray, axes: int) -> list[Link]:
    """Look-alikes link one to the next until most of a cohort is one group, which copies do not.

    So inside a group that is too large the bar rises, step by step, until the group falls apart.
    """
    count, owner = int(patients.max()) + 1, patients.tolist()
    kept = [link for link in links if owner[link.first] == owner[link.second]]
    doubted = [link for link in links if owner[link.first] != owner[link.second]]
    for bar in BARS[axes]:
        largest = max(ALWAYS_PLAUSIBLE, count // 10 if bar >= STRONG else min(count // 50, 50))
        passed = [link for link in doubted if link.evidence >= bar]
        leader = leaders(count, ((owner[link.first], owner[link.second]) for link in passed))
        sizes, by_size = Counter(leader), defaultdict(list)
        for link in passed:
            by_size[sizes[leader[owner[link.first]]] > largest].append(link)
        kept, doubted = kept + by_size[False], by_size[True]
    return sorted(kept + doubted)  # what passes the last bar is a copy, however many there are
