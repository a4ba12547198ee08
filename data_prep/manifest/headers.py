"""Finding a table's columns by their headers, however a user spells them."""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from data_prep.errors import InputError, listing
from data_prep.manifest.naming import label_key


class HeaderMatch(NamedTuple):
    headers: dict[str, str]  # for each role that has a column, its header as the table spells it
    faults: dict[str, str]  # for each role that several columns could play, the words for a message


@lru_cache(maxsize=2**14)  # asked for each cell of a manifest, which may have a thousand radiomic columns
def header_key(header: str) -> str:
    """Equal for two spellings of one header, such as `Patient ID` and `patient_id`."""
    return re.sub(r"[ _-]+", "_", label_key(header))


def match_headers(headers: Iterable[str], spellings: Mapping[str, Sequence[str]]) -> HeaderMatch:
    """Each role's column. `spellings` gives the headers that may stand for a role; the first that is present wins."""
    keys = {header: header_key(header) for header in headers}
    match = HeaderMatch({}, {})
    for role, allowed in spellings.items():
        for wanted in map(header_key, allowed):
            if found := [header for header, key in keys.items() if key == wanted]:
                match.headers[role] = found[0]
                if len(found) > 1:
                    match.faults[role] = f"the columns {found} could each be the {role}; rename all but one"
                break
    return match


def refuse_headers(path: Path, headers: Iterable[str], faults: Sequence[str]) -> None:
    """Raise if there are faults, showing them beside the columns that the table has."""
    if faults:
        raise InputError(f"{path} has the columns {list(headers)}:\n{listing(faults)}")
