"""The patients and samples of each class in each part of the data."""

import numpy as np
import pandas as pd

from orchestrator.evaluation.inputs.saved_run import SavedRun
from orchestrator.evaluation.scored import Scored, Tables
from orchestrator.study.schema import tested_inner_fold


def count_tables(scored: Scored) -> Tables:
    """A run's fold plan also tells who trained each fold."""
    results, run = scored.results, scored.run
    cases, rows = results.cases, []
    for (repeat, outer), held_out in cases.folds.items():
        parts = [("test", 1.0, cases.rows.iloc[held_out])]
        if run is not None:
            plan = run.table("folds")
            rest = plan[(plan["repeat"] == repeat) & (plan["outer"] != outer)]
            for share in reversed(results.fractions):
                own = rest[rest["min_fraction"] <= share]
                names = own["part"] if "part" in own else _parts(run, own, repeat, outer, share)
                parts += [(part, share, members) for part, members in own.groupby(names)]
            parts.sort(key=lambda each: each[0])
        for part, fraction, members in parts:
            sizes = {"repeat": repeat, "outer": outer, "part": part, "fraction": fraction}
            sizes |= {"patients": members["patient"].nunique(), "samples": len(members)}
            for name in cases.classes:
                held = members["patient"].to_numpy()[members["label"].to_numpy() == name]
                rows.append(sizes | {"class": name, "class_patients": len(set(held)), "class_samples": len(held)})
    return {"counts": pd.DataFrame(rows)}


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
