"""Which column of a manifest plays which role."""

import re
from typing import get_args

import pandas as pd

from data_prep.errors import InputError, listing
from data_prep.manifest.naming import label_key
from data_prep.settings import DataSettings, Role

ROLES: tuple[Role, ...] = get_args(Role)


def with_role_names(table: pd.DataFrame, settings: DataSettings, *, for_prediction: bool) -> pd.DataFrame:
    """The table with each role's column under the role's name, followed by the user's other columns."""
    claimed = {_header_key(header) for header in settings.columns.values()}
    headers: dict[str, str] = {}
    faults = []
    for role in ROLES:
        if role not in settings.columns and role in claimed:
            continue
        wanted = settings.columns.get(role, role)
        found = [header for header in table.columns if _header_key(header) == _header_key(wanted)]
        if len(found) > 1:
            faults.append(f"the columns {found} could each be the {role}; rename all but one")
        if found:
            headers[role] = found[0]
        elif role in settings.columns:
            faults.append(f"`columns` gives {wanted!r} for the {role}, but there is no such column")

    needed = {"path": ""}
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
    if faults:
        raise InputError(f"{settings.manifest} has the columns {list(table.columns)}:\n{listing(faults)}")

    for header in table.columns.difference(list(headers.values()), sort=False):
        headers[f"{header} (unused)" if header in ROLES else header] = header
    return pd.DataFrame({name: table[header] for name, header in headers.items()})


def _header_key(header: str) -> str:
    return re.sub(r"[ _-]+", "_", label_key(header))
