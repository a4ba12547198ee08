"""Each arm's scores with their intervals: computed once, and shared by every table and figure."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from orchestrator.evaluation.cases import Arm, Cases, Results
from orchestrator.evaluation.inputs.heat_maps import HeatMaps
from orchestrator.evaluation.inputs.saved_run import SavedRun
from orchestrator.evaluation.statistics.resampling import Bootstrap, Estimate, Estimates

Scores = Mapping[Arm, Estimates]
Tables = dict[str, pd.DataFrame]  # by name, each tidy, with numbers as numbers


@dataclass(frozen=True, eq=False)
class Scored:
    results: Results
    bootstrap: Bootstrap
    scores: Scores  # of the results' arms, then of their inner choice
    run: SavedRun | None  # None where there are only predictions

    @classmethod
    def of(cls, results: Results, run: SavedRun | None = None) -> "Scored":
        bootstrap = Bootstrap(results.cases, results.settings.resamples, results.seed)
        arms = [*results.arms, *results.inner_choice]
        return cls(results, bootstrap, dict(zip(arms, bootstrap.estimate(arms, "every class"), strict=True)), run)

    @cached_property
    def heat_maps(self) -> list[HeatMaps]:
        return HeatMaps.of_run(self.run, self.results) if self.run else []


def estimate_rows(cases: Cases, arm: Arm, estimates: Mapping[str, Estimate], **keys: Any) -> Iterator[dict[str, Any]]:
    """A row for each metric that is not one class's own."""
    missing = sum(not np.isfinite(arm.probabilities[rows]).all() for rows in cases.folds.values())
    for metric, estimate in estimates.items():
        if "/" not in metric:
            yield {"method": arm.method, "fraction": arm.fraction, **keys, "metric": metric, **estimate.columns()} | {
                "folds": len(cases.folds),
                "folds_undefined": int(np.isnan(estimate.folds).sum()) - missing,
                "folds_missing": missing,
            }
