import json

import pandas as pd
import pytest

from orchestrator.commands.report import report_run
from tests.orchestrator.evaluation.synthetic import edit_table, write_run

HOSPITALS = {0: "Bonn", 1: "Oslo", 2: "Seoul"}


@pytest.mark.slow
def test_hospitals_that_make_the_folds_are_named_in_the_tables_and_form_subgroups(tmp_path):
    run = write_run(tmp_path, methods=("plain",), folds=3, report={"subgroups": ["hospital"]})
    edit_table(run, "folds", lambda folds: folds.assign(fold=folds["outer"].map(HOSPITALS)))
    index = json.loads((run / "prepared/cohort.json").read_text())
    index["samples"]["hospital"] = pd.read_csv(run / "folds.csv")["fold"].tolist()
    (run / "prepared/cohort.json").write_text(json.dumps(index))

    tables = report_run(run).tables
    for name in ("per_fold", "counts", "chosen_settings"):
        assert dict(zip(tables[name]["outer"], tables[name]["fold"], strict=True)) == HOSPITALS
    aurocs = tables["subgroups"].query("metric == 'auroc'").set_index("group")["estimate"]
    by_fold = tables["per_fold"].query("metric == 'auroc'").set_index("fold")["value"]
    assert aurocs[by_fold.index].tolist() == pytest.approx(by_fold.tolist())
    assert (run / "tables/results.md").read_text().count("Oslo") >= 3
