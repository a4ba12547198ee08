import pandas as pd

from orchestrator.evaluation.tables.counts import count_tables
from tests.orchestrator.evaluation.shortcuts import scored_run
from tests.orchestrator.evaluation.synthetic import edit_state


def test_without_a_refit_one_inner_fold_is_not_counted_as_training(run):
    edit_state(run, lambda state: state["study"]["folds"].update(refit=False))
    counts = count_tables(scored_run(run))["counts"].query("outer == 1 and fraction == 1 and `class` == 'anomaly'")
    held = pd.read_csv(run / "folds.csv").query("label == 'anomaly'")["outer"].value_counts()
    expected = {"test": held[1], "train": held[[0, 3, 4]].sum(), "validation": held[2]}
    assert counts.set_index("part")["class_samples"].to_dict() == expected
