"""The `p_<class>` columns of a user's predictions, as users really type them."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from data_prep.errors import InputError
from data_prep.manifest.naming import label_key, tidy
from orchestrator.evaluation.inputs.user_tables import refuse

MOST_CLASSES = 100


def class_columns(path: Path, table: pd.DataFrame, positive: str | None) -> tuple[dict[str, str | None], str | None]:
    """Each class's column (None for the other of two, where only one is given), and the positive class."""
    labels = {label_key(label): label for label in table["label"].unique()}
    headers = [header for header in table if re.match("[pP][_ ].", header)]
    named = [labels.get(label_key(header[2:]), tidy(header[2:])) for header in headers]
    columns: dict[str, str | None] = dict(zip(named, headers, strict=True))
    if len(columns) < len(headers):
        raise InputError(f"{path}: two of the columns {headers} are for the same class. Remove one.")
    if len(labels) < 2:
        raise InputError(f"{path} has only the label {next(iter(labels.values()))!r}, and scores need two classes.")
    if len(columns) == 1 and len(labels) == 2 and named[0] in labels.values():
        columns = dict.fromkeys(labels.values()) | columns
        positive = named[0] if positive is None else positive
    if lacking := [label for label in labels.values() if label not in columns]:
        rows = table["label"].drop_duplicates().loc[lambda label: label.isin(lacking)]
        found = f"the probability columns are {headers}" if headers else "there is no probability column"
        found += f", and the labels are {list(labels.values())[:20]}"
        refuse(
            path, [f"row {row}: the label {label!r} has no column p_{label}; {found}" for row, label in rows.items()]
        )
    if len(columns) > MOST_CLASSES:
        raise InputError(f"{path} has {len(columns)} classes, and the limit is {MOST_CLASSES}.")
    if len(columns) > 2:
        if positive is not None:
            raise InputError(f"--positive is for two classes, but {path} has probabilities for {list(columns)}.")
        return columns, None
    keys = {label_key(name): name for name in columns}
    if positive is None and set(keys) in ({"0", "1"}, {"false", "true"}):
        positive = max(keys)
    if positive is None or label_key(positive) not in keys:
        found = "Two classes need a positive one" if positive is None else f"{positive!r} is not a class of {path}"
        raise InputError(f"{found}: pass --positive with the class to detect, {' or '.join(map(repr, columns))}.")
    return columns, keys[label_key(positive)]


def shares_of(cells: pd.Series) -> pd.Series:
    """Shares of at most 1, so a comma can only be a decimal comma. NaN for anything else."""

    def parsed(text: str) -> float:
        try:
            return float(text.replace(",", ".").removesuffix("%")) / (100 if text.endswith("%") else 1)
        except ValueError:
            return np.nan

    return cells.map(parsed).astype(float)


def read_probabilities(table: pd.DataFrame, columns: dict[str, str | None]) -> tuple[pd.DataFrame, list[str]]:
    given = pd.DataFrame({header: shares_of(table[header]) for header in columns.values() if header})
    faults = [
        f"row {row}: {header} is {text!r}, not a probability from 0 to 1"
        for header in given
        for row, text in table[header][~given[header].between(-1e-6, 1 + 1e-6)].items()
    ]
    given = given.clip(0, 1)
    complete = pd.DataFrame({f"p_{name}": given[at] if at else 1 - given.iloc[:, 0] for name, at in columns.items()})
    totals = complete.sum(axis=1)
    off = totals[(totals - 1).abs() > 0.005 * len(columns) + 1e-6]  # allows for rounding to two decimals
    return complete, faults or [f"row {row}: {list(given)} add up to {total:.4g}, not 1" for row, total in off.items()]
