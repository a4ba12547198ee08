"""Every table of some results, and the answer that they lead to."""

from dataclasses import dataclass

from threadpoolctl import threadpool_limits

from orchestrator.evaluation.cases import Results
from orchestrator.evaluation.inputs.saved_run import SavedRun
from orchestrator.evaluation.scored import Scored, Tables
from orchestrator.evaluation.tables.registry import all_tables
from orchestrator.evaluation.verdict import Verdict, verdict_of


@dataclass(frozen=True, eq=False)
class Analysis:
    scored: Scored
    tables: Tables
    verdict: Verdict | None  # None until the run has finished


def analyse(results: Results, run: SavedRun | None = None) -> Analysis:
    with threadpool_limits(1):  # on a shared machine, threads that wait for each other cost far more than they save
        scored = Scored.of(results, run)
        tables = all_tables(scored)
    return Analysis(scored, tables, None if results.unfinished else verdict_of(scored, tables["comparisons"]))
