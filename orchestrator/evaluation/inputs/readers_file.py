"""The table of human readers' answers: a row for each reader and sample."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Literal

import pandas as pd

from data_prep.manifest.naming import label_key, tidy, usual_spellings
from orchestrator.evaluation.inputs.user_tables import conflicts, empty_cells, read_with_roles, refuse, repeated_rows

ROLES = {"sample": (), "reader": (), "answer": ("predicted",), "group": ("seniority",)}
MOST_READERS = 100


def read_answers(
    path: Path, samples: pd.DataFrame, classes: Sequence[str], excluded: Collection[str] | Literal["unknown"] = ()
) -> pd.DataFrame:
    """Columns: sample, reader, group (may be empty text) and answer (a class number).

    Answers about `excluded` samples are dropped. For a table that has been checked before, that may be any `unknown`.
    """
    table = read_with_roles(path, ROLES, needed=["sample", "reader", "answer"])
    ids, written = {tidy(sample): sample for sample in samples["sample"]}, table["sample"].map(tidy)
    table = table[written.isin(list(ids)) if excluded == "unknown" else ~written.isin(list(excluded))]
    faults = empty_cells(table, list(ROLES))
    table = table.reindex(columns=list(ROLES), fill_value="")
    for column in ("reader", "group"):
        table[column] = table[column].map(label_key).map(usual_spellings(table[column]))
    found = table["sample"].map(tidy).map(ids)
    answers = table["answer"].map(label_key).map({label_key(name): c for c, name in enumerate(classes)})
    faults += [
        f"row {row}: {sample!r} is not a sample of this study, whose ids look like {next(iter(ids))!r}"
        for row, sample in table["sample"][found.isna()].items()
        if sample
    ]
    faults += [
        f"row {row}: the answer {answer!r} is none of the classes {list(classes)}"
        for row, answer in table["answer"][answers.isna()].items()
        if answer
    ]
    table["sample"] = found.fillna(table["sample"])
    faults += repeated_rows(table, ["reader", "sample"], "is answered more than once by one reader; keep one row")
    faults += conflicts(table, ["reader"], "group", "give each reader one group")
    if (count := table["reader"].nunique()) > MOST_READERS:
        faults = [f"it names {count} readers, and the limit is {MOST_READERS}"]
    refuse(path, faults)
    return table.assign(answer=answers.astype(int)).sort_values(["group", "reader", "sample"], ignore_index=True)
