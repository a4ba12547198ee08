"""The human readers, alone and in groups, with the cases that each answered."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from orchestrator.evaluation.cases import Arm, Cases, Results


@dataclass(frozen=True, eq=False)
class Panel:
    """One reader, or a group's answers taken together: a row for each answer."""

    name: str
    kind: str  # reader or group
    group: str
    rows: np.ndarray  # in the results' cases
    cases: Cases
    answers: Arm
    readers: list[str]  # whose answers these are


def panels(results: Results) -> list[Panel]:
    """Only answers on held-out samples count: with a single split, the others have no prediction to stand beside."""
    if results.answers is None:
        return []
    cases = results.cases.pooled
    read = results.answers.merge(cases.rows[["sample"]].reset_index(names="row"), on="sample")

    def panel(name: str, kind: str, own: pd.DataFrame) -> Panel:
        rows, one_hot = own["row"].to_numpy(), np.eye(len(cases.classes))[own["answer"]]
        readers = own["reader"].unique().tolist()
        return Panel(name, kind, own["group"].iloc[0], rows, cases.take(rows), Arm(name, 1.0, one_hot), readers)

    found = [panel(name, "reader", own) for name, own in read.groupby("reader", sort=False)]
    if read["group"].nunique() > 1:
        found += [panel(name, "group", own) for name, own in read.groupby("group")]
    return [*found, panel("all readers", "group", read)] if len(found) > 1 else found
