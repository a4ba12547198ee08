"""How often a Grad-CAM peak lies in a marked lesion."""

from typing import Any

import numpy as np
import pandas as pd

from orchestrator.evaluation.cases import Arm, Cases, Results
from orchestrator.evaluation.inputs.heat_maps import HeatMaps, peak
from orchestrator.evaluation.scored import Scored, Tables
from orchestrator.evaluation.statistics.resampling import Bootstrap


def lesion_tables(scored: Scored) -> Tables:
    rows = [row for maps in scored.heat_maps if (row := _hit_rate(maps, scored.results))]
    return {"gradcam": pd.DataFrame(rows)} if rows else {}


def _hit_rate(heat: HeatMaps, results: Results) -> dict[str, Any] | None:
    marked, outcomes = [], []
    for i, (row, coarse) in enumerate(zip(heat.rows, heat.maps, strict=True)):
        if (mask := heat.cohort.lesion_mask(row)) is not None:
            marked.append(i)
            hit = coarse.any() and mask[peak(coarse, mask.shape)]
            centre = mask[tuple(size // 2 for size in mask.shape)]
            outcomes.append((hit, np.count_nonzero(mask) / mask.size, centre, not coarse.any()))
    if not marked:
        return None
    hits, areas, centres, blanks = np.transpose(outcomes)
    # A hit rate is the accuracy of always answering "inside", so it gets the same patient-level interval.
    units = dict(zip(results.cases.rows["patient"], results.cases.units, strict=True))
    rows = heat.predictions.iloc[marked].assign(label="inside", unit=lambda rows: rows["patient"].map(units))
    cases = Cases(rows, ["outside", "inside"], 1).pooled
    pointer = Arm("", 1.0, np.stack([1 - hits, hits], axis=1))
    rate = Bootstrap(cases, results.settings.resamples, results.seed).estimate([pointer], "none")[0]["accuracy"]
    return (
        {"method": heat.arm.method, "fraction": heat.arm.fraction, "samples": len(marked), "estimate": rate.value}
        | {"mean": rate.mean}
        | {"ci_low": rate.ci_low, "ci_high": rate.ci_high, "chance": areas.mean(), "centre": centres.mean()}
        | {"blank_maps": int(blanks.sum())}
    )
