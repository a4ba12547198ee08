import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import cohen_kappa_score, roc_auc_score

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


def test_a_group_is_a_sample_of_readers_with_a_mean_and_an_sd(untouched_run):
    table = (
        reader_tables(scored_run(untouched_run))["readers"].query("method == 'better'").set_index(["metric", "reader"])
    )
    read = pd.read_csv(untouched_run.parent / "readers.csv").merge(better(untouched_run), on="sample")
    areas = [
        roc_auc_score(rows["label"] == "anomaly", rows["answer"] == "anomaly") for _, rows in read.groupby("reader")
    ]
    found = table.loc[("auroc", "all readers"), ["human_mean", "human_sd"]].tolist()
    assert found == pytest.approx([np.mean(areas), np.std(areas, ddof=1)])
    accuracy = table.loc["accuracy"]
    widths = accuracy["ci_high"] - accuracy["ci_low"]
    assert widths["senior"] > widths[["R2", "R3"]].max(), "two readers say less of all seniors than each of themself"
    assert np.isnan(accuracy.loc["junior", "p"]) and accuracy.loc["R1", "p"] >= 0, "one junior shows no spread"
