"""Each member's weight in its ensemble, over the outer folds."""

from orchestrator.evaluation.cases import ARM
from orchestrator.evaluation.scored import Scored, Tables


def ensemble_tables(scored: Scored) -> Tables:
    if scored.run is None or (weights := scored.run.table("ensembles")).empty:
        return {}
    by_member = weights.assign(used=weights["weight"] > 0).groupby([*ARM, "member"], sort=False)
    of_weight = {"weight": ("weight", "mean"), "lowest": ("weight", "min"), "highest": ("weight", "max")}
    table = by_member.agg(**of_weight, folds_used=("used", "sum"), folds=("used", "size"))
    return {"ensemble_weights": table.reset_index()}
