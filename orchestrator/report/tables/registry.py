"""How each table of `orchestrator/evaluation/tables/registry.py` is shown."""

from collections.abc import Callable

import pandas as pd

from orchestrator.evaluation.cases import Results
from orchestrator.evaluation.scored import Tables
from orchestrator.report.content import Table
from orchestrator.report.tables import (
    calibration,
    characteristics,
    classes,
    comparisons,
    counts,
    ensembles,
    label_efficiency,
    learning_curve,
    lesions,
    patients,
    performance,
    readers,
    search,
    subgroups,
    training,
)

# In the order of the exports.
PRESENTERS: dict[str, Callable[[Results, pd.DataFrame], Table]] = {
    "summary": performance.summary,
    "comparisons": comparisons.comparisons,
    "ensemble_weights": ensembles.ensemble_weights,
    "fold_means": performance.fold_means,
    "paper_tests": comparisons.paper_tests,
    "per_fold": performance.per_fold,
    "label_answers": learning_curve.label_answers,
    "learning_curve": learning_curve.learning_curve,
    "labels_needed": label_efficiency.labels_needed,
    "label_efficiency": label_efficiency.label_efficiency,
    "per_class": classes.per_class,
    "class_fold_means": classes.class_fold_means,
    "class_comparisons": comparisons.class_comparisons,
    "confusion": classes.confusion,
    "thresholds": calibration.thresholds,
    "calibration": calibration.calibration,
    "decision_curve": calibration.decision_curve,
    "per_patient": patients.per_patient,
    "subgroups": subgroups.subgroups,
    "subgroup_differences": subgroups.subgroup_differences,
    "readers": readers.readers,
    "readers_per_class": readers.readers_per_class,
    "agreement": readers.agreement,
    "characteristics": characteristics.characteristics,
    "counts": counts.counts,
    "chosen_settings": search.chosen_settings,
    "training": training.training,
    "gradcam": lesions.gradcam,
}


def shown_tables(results: Results, tables: Tables) -> dict[str, Table]:
    return {name: PRESENTERS[name](results, tables[name]) for name in sorted(tables, key=list(PRESENTERS).index)}
