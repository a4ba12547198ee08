"""What the tables that users bring have in common: headers in any spelling, and faults listed by row."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from data_prep.errors import InputError, listing
from data_prep.manifest.headers import match_headers, refuse_headers
from data_prep.manifest.table import read_table


def read_with_roles(path: Path, roles: Mapping[str, Sequence[str]], needed: Sequence[str]) -> pd.DataFrame:
    """The table with each role's column under the role's name. `roles` gives other headers that may stand for it."""
    table = read_table(path)
    headers, unclear = match_headers(table.columns, {role: (role, *others) for role, others in roles.items()})
    missing = [f"there is no {role} column; add or rename one" for role in needed if role not in headers]
    refuse_headers(path, table.columns, [*unclear.values(), *missing])
    if table.empty:
        raise InputError(f"{path} has a header but no rows.")
    return table.rename(columns={header: role for role, header in headers.items()})


def refuse(path: Path, faults: Sequence[str]) -> None:
    if faults:
        raise InputError(f"{path} cannot be used:\n{listing(faults)}")


def empty_cells(table: pd.DataFrame, columns: Sequence[str]) -> list[str]:
    return [
        f"row {row}: the {name} is empty" for name in columns if name in table for row in table.index[table[name] == ""]
    ]


def repeated_rows(table: pd.DataFrame, keys: list[str], what: str) -> list[str]:
    repeats = table[table.duplicated(keys, keep=False)].groupby(keys)
    return [f"rows {list(rows.index)}: sample {rows['sample'].iloc[0]!r} {what}" for _, rows in repeats]


def conflicts(table: pd.DataFrame, keys: list[str], column: str, mend: str) -> list[str]:
    """Where the rows of one `keys`, named by its last, disagree about `column`."""
    split = table[table.groupby(keys)[column].transform("nunique") > 1].drop_duplicates([*keys, column])
    return [
        f"rows {list(rows.index)}: {keys[-1]} {key[-1]!r} has the {column} values {rows[column].tolist()}; {mend}"
        for key, rows in split.groupby(keys)
    ]
