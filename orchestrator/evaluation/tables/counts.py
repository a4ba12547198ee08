"""The patients and samples of each class in each part of the data."""

import pandas as pd

from orchestrator.evaluation.scored import Scored, Tables


def count_tables(scored: Scored) -> Tables:
    """A run's fold plan also tells who trained each fold."""
    results, plan = scored.results, scored.run.table("folds") if scored.run else None
    cases, rows = results.cases, []
    for (repeat, outer), held_out in cases.folds.items():
        parts = [("test", 1.0, cases.rows.iloc[held_out])]
        if plan is not None:
            rest = plan[(plan["repeat"] == repeat) & (plan["outer"] != outer)]
            for part, own in rest.groupby("part") if "part" in rest else [("train", rest)]:
                parts += [(part, share, own[own["min_fraction"] <= share]) for share in reversed(results.fractions)]
        for part, fraction, members in parts:
            sizes = {"repeat": repeat, "outer": outer, "part": part, "fraction": fraction}
            sizes |= {"patients": members["patient"].nunique(), "samples": len(members)}
            for name in cases.classes:
                held = members["patient"].to_numpy()[members["label"].to_numpy() == name]
                rows.append(sizes | {"class": name, "class_patients": len(set(held)), "class_samples": len(held)})
    return {"counts": pd.DataFrame(rows)}
