"""A run folder keeps the shared candidates that it began with.

Another release of nestfold or SciPy may draw another hypercube, which would replace a finished study's results.
"""

import json
from dataclasses import replace
from pathlib import Path

from data_prep.errors import InputError
from orchestrator.search.halving import SearchPlan
from orchestrator.storage.run_state import RunState
from orchestrator.storage.tables import read_run_table
from orchestrator.study.schema import Study


def with_earlier_candidates(plans: list[SearchPlan], study: Study, run: Path, earlier: RunState) -> list[SearchPlan]:
    """Only where the seed, the design, the number of candidates and the method's ranges are as they were."""
    before = earlier.study
    if len({(one.seed, one.search.design, one.search.candidates) for one in (before, study)}) > 1:
        return plans
    try:
        table = read_run_table(run, "search", earlier.classes)
    except InputError:  # the run writes it again
        return plans
    shared = table[table["source"] == "shared"].drop_duplicates(["method", "repeat", "candidate"])
    kept = {
        (name, repeat): [json.loads(text) for text in rows.sort_values("candidate")["settings"]]
        for name, method in study.methods.items()
        if name in before.methods and before.methods[name].ranges == method.ranges
        for repeat, rows in shared[shared["method"] == name].groupby("repeat")
    }

    def continued(plan: SearchPlan) -> SearchPlan:
        found = kept.get((plan.method, plan.repeat), plan.shared)
        return replace(plan, shared=found, adaptive=len(plan.shared) + plan.adaptive - len(found))

    return [continued(plan) for plan in plans]
