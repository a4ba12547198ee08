"""Every table's numbers. `orchestrator/report/tables/registry.py` says how each is shown."""

from collections.abc import Callable

from orchestrator.evaluation.scored import Scored, Tables
from orchestrator.evaluation.tables.calibration import calibration_tables
from orchestrator.evaluation.tables.characteristics import characteristic_tables
from orchestrator.evaluation.tables.classes import class_tables
from orchestrator.evaluation.tables.comparisons import comparison_tables
from orchestrator.evaluation.tables.counts import count_tables
from orchestrator.evaluation.tables.decision_curve import decision_curve_tables
from orchestrator.evaluation.tables.ensembles import ensemble_tables
from orchestrator.evaluation.tables.label_efficiency import label_efficiency_tables
from orchestrator.evaluation.tables.learning_curve import learning_curve_tables
from orchestrator.evaluation.tables.lesions import lesion_tables
from orchestrator.evaluation.tables.patients import patient_tables
from orchestrator.evaluation.tables.performance import performance_tables
from orchestrator.evaluation.tables.readers import reader_tables
from orchestrator.evaluation.tables.search import search_tables
from orchestrator.evaluation.tables.subgroups import subgroup_tables
from orchestrator.evaluation.tables.training import training_tables

# Each gives the tables that apply, by name.
ALWAYS: list[Callable[[Scored], Tables]] = [
    performance_tables,
    comparison_tables,
    count_tables,
    characteristic_tables,
    search_tables,
]
ONCE_AN_ARM_HAS_FINISHED: list[Callable[[Scored], Tables]] = [
    ensemble_tables,
    learning_curve_tables,
    label_efficiency_tables,
    class_tables,
    calibration_tables,
    decision_curve_tables,
    patient_tables,
    subgroup_tables,
    reader_tables,
    lesion_tables,
    training_tables,
]


def all_tables(scored: Scored) -> Tables:
    makers = ALWAYS + (ONCE_AN_ARM_HAS_FINISHED if scored.results.leading_arms else [])
    return {name: table for make in makers for name, table in make(scored).items()}
