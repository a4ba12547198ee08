"""Each outer model's loss through its training."""

from collections.abc import Iterator

import pandas as pd


def loss_curves(curves: pd.DataFrame) -> Iterator[tuple[str, pd.Series, pd.Series]]:
    """Each stage of each model: its name, its epochs counted over all stages, and its losses."""
    # An ensemble's members are saved one after another.
    curves = curves.assign(member=curves.groupby(["repeat", "outer", "stage", "epoch"]).cumcount())
    curves = curves.assign(step=curves.groupby(["repeat", "outer", "member"]).cumcount() + 1)
    for (*_, stage), own in curves.groupby(["repeat", "outer", "member", "stage"], sort=False):
        yield stage, own["step"], own["loss"]
