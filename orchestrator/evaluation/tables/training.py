"""Whether each network trained for too short or too long, from inner folds alone."""

from dataclasses import asdict

import pandas as pd

from orchestrator.evaluation.curves.training import diagnose
from orchestrator.evaluation.scored import Scored, Tables


def training_tables(scored: Scored) -> Tables:
    if (run := scored.run) is None:
        return {}
    shares, rows = run.table("folds")["label"].value_counts(normalize=True).to_numpy(), []
    for arm in scored.results.leading_arms:
        inner, outer = (run.rows_of(name, arm.method, arm.fraction) for name in ("inner_curves", "curves"))
        if found := diagnose(inner, outer, shares, shared=run.study.folds.inner == "shared"):
            rows.append({"method": arm.method, "fraction": arm.fraction, "metric": run.study.search.metric})
            rows[-1] |= asdict(found)
    return {"training": pd.DataFrame(rows)} if rows else {}
