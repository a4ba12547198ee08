import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import cohen_kappa_score

from orchestrator.evaluation.tables.readers import reader_tables
from tests.orchestrator.evaluation.shortcuts import better, scored_run


def test_readers_are_scored_on_their_own_cases(untouched_run):
    run, tables = untouched_run, reader_tables(scored_run(untouched_run))
    own = better(run).assign(said=lambda rows: np.where(rows["p_anomaly"] > 0.5, "anomaly", "normal"))
    read = pd.read_csv(run.parent / "readers.csv").merge(own, on="sample")
    table = tables["readers"].query("method == 'better' and metric == 'accuracy'").set_index("reader")
    for name, rows in ("R1", read.query("reader == 'R1'")), ("senior", read.query("group == 'senior'")):
        expected = [(rows[column] == rows["label"]).mean() for column in ("answer", "said")]
        assert table.loc[name, ["human", "model"]].tolist() == pytest.approx(expected)
    first = read.query("reader == 'R1'")
    agreement = tables["agreement"].set_index(["rater_a", "rater_b"]).loc["better (model)", "R1"]
    assert agreement["samples"] == 100
    assert agreement["kappa"] == pytest.approx(cohen_kappa_score(first["answer"], first["said"]))
