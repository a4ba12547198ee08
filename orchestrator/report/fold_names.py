"""A user's own names for the outer folds, in the tables that number them."""

import pandas as pd

from orchestrator.evaluation.inputs.saved_run import SavedRun


def fold_names(run: SavedRun | None) -> dict[int, str]:
    """Empty unless the manifest gave the folds."""
    if run is None or "fold" not in (folds := run.table("folds")):
        return {}
    return dict(zip(folds["outer"], folds["fold"], strict=True))


def with_fold_column(table: pd.DataFrame, names: dict[int, str]) -> pd.DataFrame:
    """For programs, the name goes beside the number."""
    return table.assign(fold=table["outer"].map(names)) if names and "outer" in table else table


def with_folds_named(table: pd.DataFrame, names: dict[int, str]) -> pd.DataFrame:
    """For people, it takes the number's place."""
    return table.assign(outer=table["outer"].map(names)) if names and "outer" in table else table
