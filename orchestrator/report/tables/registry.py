"""How each table of `orchestrator/evaluation/tables/registry.py` is shown."""

from collections.abc import Callable

import pandas as pd

from orchestrator.evaluation.cases import Results
from orchestrator.evaluation.scored import Tables
from orchestrator.report.content import Table
from orchestrator.report.tables import (
    calibration,
    classes,
    comparisons,
    counts,
    label_efficiency,
    lesions,
    patients,
    performance,
    readers,
    search,
    subgroups,
)

# In the order of the exports.
PRESENTERS: dict[str, Callable[[Results, pd.DataFrame], Table]] = {
    "summary": performance.summary,
    "comparisons": comparisons.comparisons,
    "per_fold": performance.per_fold,
    "labels_needed": label_efficiency.labels_needed,
    "label_efficiency": label_efficiency.label_efficiency,
    "per_class": classes.per_class,
    "confusion": classes.confusion,
    "thresholds": calibration.thresholds,
    "calibration": calibration.calibration,
    "per_patient": patients.per_patient,
    "subgroups": subgroups.subgroups,
    "readers": readers.readers,
    "readers_per_class": readers.readers_per_class,
    "agreement": readers.agreement,
    "counts": counts.counts,
    "chosen_settings": search.chosen_settings,
    "gradcam": lesions.gradcam,
}


def shown_tables(results: Results, tables: Tables) -> dict[str, Table]:
    return {name: PRESENTERS[name](results, tables[name]) for name in sorted(tables, key=list(PRESENTERS).index)}
