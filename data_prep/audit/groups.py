"""Joining what is linked, directly or through others, into groups."""

from collections.abc import Iterable, Sequence


def leaders(count: int, links: Iterable[tuple[int, int]]) -> list[int]:
    """For each number below `count`, the smallest number of its group."""
    leader = list(range(count))

    def top(member: int) -> int:
        while leader[member] != member:
            leader[member] = member = leader[leader[member]]
        return member

    for link in links:
        low, high = sorted(map(top, link))
        leader[high] = low
    return [top(member) for member in range(count)]


def units_of(patients: Sequence[str], links: Iterable[tuple[int, int]]) -> list[str]:
    """For each row, the first patient id of those that the links between rows join to its own."""
    names = sorted(set(patients))
    number = {name: index for index, name in enumerate(names)}
    leader = leaders(len(names), ((number[patients[a]], number[patients[b]]) for a, b in links))
    return [names[leader[number[patient]]] for patient in patients]
