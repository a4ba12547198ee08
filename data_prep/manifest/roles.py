"""Which column of a manifest plays which role."""

from typing import get_args

import pandas as pd

from data_prep.manifest.headers import header_key, match_headers, refuse_headers
from data_prep.settings import DataSettings, Role

ROLES: tuple[Role, ...] = get_args(Role)


def file_roles(settings: DataSettings) -> list[str]:
    """The columns that hold a sample's files, one for each channel. The first is `path`, whatever its header."""
    return ["path", *(f"{name} file" for name in settings.channels[1:])]


def with_role_names(table: pd.DataFrame, settings: DataSettings, *, for_prediction: bool) -> pd.DataFrame:
    """The table with each role's column under the role's name, followed by the user's other columns."""
    channels = dict(zip(file_roles(settings), settings.channels, strict=False))
    claimed = set(map(header_key, [*settings.columns.values(), *settings.channels]))
    wanted = {
        role: settings.columns.get(role, role) for role in ROLES if role in settings.columns or role not in claimed
    } | channels
    headers, unclear = match_headers(table.columns, {role: [header] for role, header in wanted.items()})
    faults = [
        unclear.get(role) or f"`columns` gives {header!r} for the {role}, but there is no such column"
        for role, header in wanted.items()
        if role in unclear or (role in settings.columns and role not in headers)
    ]

    faults += [
        f"there is no column for the channel {name!r}; it must hold each row's file"
        for role, name in channels.items()
        if role not in headers
    ]

    needed = {} if channels else {"path": ""}
    if settings.crop == "mask":
        needed["mask"] = ", as `crop: mask` needs every row's mask, also to predict"
    elif settings.crop == "point" and "x_min" not in headers:
        needed |= dict.fromkeys("xy", ", as `crop: point` needs every row's point, also to predict")
    if not for_prediction:
        needed["label"] = ""
        if not settings.one_row_per_patient:
            needed["patient"] = ", or set `one_row_per_patient: true` if no patient has two files"
        if len(settings.regions) > 1:
            needed["region"] = f", to say which of {list(settings.regions)} each label belongs to"
    faults += [
        f"there is no {role} column; add one or name yours with `columns: {{{role}: HEADER}}`{otherwise}"
        for role, otherwise in needed.items()
        if role not in headers and role not in settings.columns
    ]
    refuse_headers(settings.manifest, table.columns, faults)

    for header in table.columns.difference(list(headers.values()), sort=False):
        headers[f"{header} (unused)" if header in ROLES else header] = header
    if header_key(own := headers.get("fold", "fold")) not in ROLES:
        headers[own] = own  # a hospital that makes the folds is still a fact about each case
    return pd.DataFrame({name: table[header] for name, header in headers.items()})
