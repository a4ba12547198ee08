"""The patients and samples of each class in each part of the data."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from orchestrator.evaluation.inputs.saved_run import SavedRun
from orchestrator.evaluation.scored import Scored, Tables
from orchestrator.study.schema import tested_inner_fold

Part = tuple[str, float, np.ndarray]  # its name, its label fraction, and a patient and a label for each sample


def count_tables(scored: Scored) -> Tables:
    """A run's fold plan also tells who trained each fold."""
    results, run = scored.results, scored.run
    cases, rows = results.cases, []
    tested = cases.rows[["patient", "label"]].to_numpy()
    for (repeat, outer), held_out in cases.folds.items():
        parts = [("test", 1.0, tested[held_out]), *(_training_parts(run, repeat, outer) if run else ())]
        for part, fraction, members in sorted(parts, key=lambda each: each[0]):
            patients, labels = members.T
            sizes = {"repeat": repeat, "outer": outer, "part": part, "fraction": fraction}
            sizes |= {"patients": len(set(patients)), "samples": len(members)}
            for name in cases.classes:
                held = patients[labels == name]
                rows.append(sizes | {"class": name, "class_patients": len(set(held)), "class_samples": len(held)})
    return {"counts": pd.DataFrame(rows)}


def _training_parts(run: SavedRun, repeat: int, outer: int) -> Iterator[Part]:
    plan = run.table("folds")
    rest = plan[(plan["repeat"] == repeat) & (plan["outer"] != outer)]
    members, smallest = rest[["patient", "label"]].to_numpy(), rest["min_fraction"].to_numpy()
    for share in reversed(run.study.label_fractions):
        names = rest["part"].to_numpy(str) if "part" in rest else _parts(run, rest, repeat, outer, share)
        kept = smallest <= share
        yield from ((part, share, members[kept & (names == part)]) for part in np.unique(names[kept]).tolist())


def _parts(run: SavedRun, labelled: pd.DataFrame, repeat: int, outer: int, fraction: float) -> np.ndarray:
    """Without a refit, the tested model kept one inner fold out of its training."""
    if run.study.folds.refit:
        return np.full(len(labelled), "train")
    inner = run.table("inner_predictions")
    inner = inner[(inner[["repeat", "outer", "fraction"]] == [repeat, outer, fraction]).all(axis=1)]
    if inner.empty:
        return np.full(len(labelled), "train and validation")
    folds = sorted(inner["inner"].unique(), key=int)
    kept_out = inner["sample"][inner["inner"] == folds[tested_inner_fold(outer, len(folds))]]
    return np.where(labelled["sample"].isin(kept_out), "validation", "train")
