"""Which of a user's columns can form subgroups."""

from collections.abc import Sequence

from data_prep.errors import InputError


def check_subgroups(names: Sequence[str], columns: Sequence[str]) -> list[str]:
    """The columns that `names` mean, whatever their case."""
    usable = {column.casefold(): column for column in columns if column not in ("sample", "patient", "label")}
    if unknown := [name for name in names if name.strip().casefold() not in usable]:
        raise InputError(
            f"Subgroups: {', '.join(map(repr, unknown))} is not a column that can form subgroups. "
            f"The columns that can: {', '.join(usable.values()) or 'none'}."
        )
    return list(dict.fromkeys(usable[name.strip().casefold()] for name in names))
