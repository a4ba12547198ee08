"""A run of release 0.1.0, opened by a version whose hypercube is another."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from data_prep.cohort.prepared import Cohort
from orchestrator.search.earlier_candidates import with_earlier_candidates
from orchestrator.search.fits import FitMaker
from orchestrator.search.folds import plan_folds
from orchestrator.search.halving import plan_searches
from orchestrator.search.schedule import Schedule
from orchestrator.storage.records import FitStore
from orchestrator.storage.run_state import RunState
from orchestrator.study.reading import build_study

RELEASED = Path(__file__).parents[2] / "formats/1/own_recipe"

pytestmark = pytest.mark.slow  # the run's recipe imports torch


@pytest.fixture
def run(tmp_path, monkeypatch):
    def another(count, dimensions, seed):
        return np.random.default_rng(seed).random((count, dimensions))

    monkeypatch.setattr("orchestrator.search.candidates._latin_hypercube", another)
    state = shutil.copytree(RELEASED, tmp_path, dirs_exist_ok=True) / "run/run.json"
    state.write_text(state.read_text().replace("/tmp/study/own_recipe", str(tmp_path)))
    return state.parent


def planned(run, study):
    plans = plan_searches(study, plan_folds(Cohort.open(run / "prepared").samples, study))
    return plans, with_earlier_candidates(plans, study, run, RunState.read(run))


def candidates(plans):
    return [(plan.shared, plan.adaptive) for plan in plans]


def test_a_finished_run_stays_finished_when_it_is_run_again(run):
    state = RunState.read(run)
    maker = FitMaker(state.study, Cohort.open(run / "prepared"), state.precision)
    afresh, continued = (Schedule(plans, maker, FitStore(run), print) for plans in planned(run, state.study))
    assert continued.complete and len(continued.records) == state.fits_done
    assert not afresh.complete, "or this test shows nothing"


@pytest.mark.parametrize("change", ["seed", "candidates", "range", "table"])
def test_another_search_draws_its_own(run, change):
    sections = RunState.read(run).study.model_dump(mode="json")
    if change == "seed":
        sections["seed"] += 1
    elif change == "candidates":
        sections["search"]["candidates"] += 1
    elif change == "range":
        sections["methods"] = {name: {**one, "lr": {"log": [1e-7, 1e-6]}} for name, one in sections["methods"].items()}
    else:
        (run / "search.csv").write_text("spoilt\n")
    afresh, continued = planned(run, build_study(sections))
    assert candidates(continued) == candidates(afresh)
