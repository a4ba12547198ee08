"""`compare`: the paired comparison of two runs on the same cases."""

from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from data_prep.errors import InputError
from data_prep.owned_folder import OwnedFolder
from orchestrator.evaluation.cases import Arm, Cases, Results
from orchestrator.evaluation.inputs.saved_run import SavedRun
from orchestrator.evaluation.inputs.two_runs import paired_arms, shared_cases
from orchestrator.evaluation.scored import Scored
from orchestrator.evaluation.statistics.significance import holm
from orchestrator.evaluation.tables.comparisons import comparison_tables
from orchestrator.report.exports.spreadsheets import csv
from orchestrator.report.output import Output
from orchestrator.storage.run_folder import STATE_FILE

TABLE_FILE = "tables/comparisons.csv"


@dataclass(frozen=True)
class Comparison:
    table: pd.DataFrame  # as a report's comparisons: `method_a` is of the first run, and `method_b` of the second
    metric: str  # the first study's own
    patients: int


def compare_runs(first: Path, second: Path, out: Path | None = None) -> Comparison:
    """Neither run folder is written to. Either may be an earlier version, in a run folder's history."""
    files = _claimed(out) if out else None
    runs = SavedRun(first), SavedRun(second)
    cases = shared_cases(*runs)
    table = pd.concat([_compared(a, b, cases, runs[0]) for a, b in paired_arms(*runs, cases)], ignore_index=True)
    table["p_holm"] = table.groupby(["fraction", "metric"])["p"].transform(lambda p: holm(p.to_numpy()))
    if files:
        files.write(TABLE_FILE, csv(table))
    return Comparison(table, runs[0].study.search.metric, cases.patient_count)


def _claimed(out: Path) -> OwnedFolder:
    if (out / STATE_FILE).exists() or Output(out).names:
        raise InputError(f"{out} holds a report, whose own comparisons would be replaced. Choose another --out.")
    files = OwnedFolder(out, private=False)
    files.claim([TABLE_FILE])
    return files


def _compared(a: Arm, b: Arm, cases: Cases, run: SavedRun) -> pd.DataFrame:
    samples = cases.rows.drop_duplicates("sample").set_index("sample")
    arms, study = [replace(a, method="a"), replace(b, method="b")], run.study
    results = Results(cases, arms, "b", samples, study.report, metric=study.search.metric, seed=study.seed)
    return comparison_tables(Scored.of(results))["comparisons"].assign(method_a=a.method, method_b=b.method)
