"""Which of a manifest's own columns a first study takes, and which it only offers. No label is read."""

import re
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pandas as pd

from data_prep.manifest.headers import header_key
from data_prep.manifest.roles import ROLES
from orchestrator.search.column_faults import ambiguous_number, identifier, mixed_cells, stand_in_for_gaps
from trainables.linear.cells import GAP, read_cells

# Any other column may have been filled in after the diagnosis, which no test can see.
KNOWN_BEFOREHAND = re.compile(r"(patient_?)?(age(_?\(?(in_)?(y|yrs?|years)\)?)?|sex|gender)")


@dataclass(frozen=True)
class OfferedColumns:
    """Headers, as the manifest spells them."""

    taken: list[str]
    offered: list[str]
    faults: list[str]  # of those that would have been taken

    @classmethod
    def of(cls, table: pd.DataFrame, in_roles: Collection[str | None], named: list[str] | None) -> "OfferedColumns":
        """`named` are the user's choice, in place of age and sex."""
        found, places = cls(named or [], [], []), [f"row {number}" for number in table.index]
        ids = table.loc[:, table.columns.map(header_key) == "patient"]
        patients = ids.iloc[:, 0].factorize()[0] if ids.size else np.arange(len(table))
        for header in table.columns:
            if header in in_roles or header_key(header) in ROLES or header in found.taken:
                continue
            cells = read_cells(texts := table[header].to_numpy(object))
            if len(set(cells["name"]) - {GAP}) < 2 or identifier(header, texts, cells, patients):
                continue
            if named is not None or not KNOWN_BEFOREHAND.fullmatch(header_key(header)):
                found.offered.append(header)
            elif fault := (
                ambiguous_number(texts, places, beside_decimal_commas=False)
                or mixed_cells(texts, cells, places)
                or stand_in_for_gaps(texts, cells, places)
            ):
                found.offered.append(header)
                found.faults.append(f"{header!r} {fault}")
            else:
                found.taken.append(header)
        return found
