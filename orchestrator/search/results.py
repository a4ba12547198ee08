"""A schedule's finished fits as the run folder's tables."""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from data_prep.cohort.prepared import Cohort
from orchestrator.search.halving import Search
from orchestrator.search.schedule import Schedule

SEARCH = ["method", "fraction", "repeat", "outer"]
CASE = ["sample", "patient", "label"]


def result_tables(cohort: Cohort, schedule: Schedule | None, repeats: int) -> dict[str, pd.DataFrame]:
    probabilities = [f"p_{name}" for name in cohort.classes]
    layouts = {
        "predictions": (_predictions, [*SEARCH, *CASE, *probabilities]),
        "inner_predictions": (_inner_predictions, [*SEARCH, *CASE, *probabilities, "inner"]),
        "search": (_candidates, [*SEARCH, "candidate", "source", "budget", "score", "chosen", "settings"]),
        "outer_fits": (_outer_fits, [*SEARCH, "settings", "status", "key"]),
        "curves": (_curves, [*SEARCH, "stage", "epoch", "loss"]),
        "fits": (
            _fits,
            [*SEARCH[:3], "held_out", "budget", "settings", "seconds", "status", "finished", "role", "key"],
        ),
    }
    tables = {
        name: pd.DataFrame(rows(schedule) if schedule else [], columns=at) for name, (rows, at) in layouts.items()
    }
    return tables if repeats > 1 else {name: table.drop(columns="repeat") for name, table in tables.items()}


def _searches(schedule: Schedule) -> Iterator[tuple[tuple[Any, ...], Search]]:
    """In the study file's order, each with its values of the SEARCH columns."""
    methods = list(schedule.maker.study.methods)
    named = [((s.plan.method, s.plan.fraction, s.plan.repeat, s.plan.outer), s) for s in schedule.searches]
    yield from sorted(named, key=lambda one: (methods.index(one[0][0]), *one[0][1:]))


def _cases(schedule: Schedule, rows: np.ndarray, probabilities: np.ndarray) -> Iterator[tuple[Any, ...]]:
    samples = schedule.maker.cohort.samples
    return zip(*(samples[column].iloc[rows].tolist() for column in CASE), *probabilities.T.tolist(), strict=True)


def _predictions(schedule: Schedule) -> Iterator[tuple[Any, ...]]:
    for name, search in _searches(schedule):
        if record := schedule.refit_record(search):
            for rows in search.plan.refit.held_out.values():
                yield from ((*name, *case) for case in _cases(schedule, rows, record.probabilities))


def _inner_predictions(schedule: Schedule) -> Iterator[tuple[Any, ...]]:
    for name, search in _searches(schedule):
        for inner, rows, probabilities in search.inner_predictions(search.winner) if search.winner else []:
            yield from ((*name, *case, inner.rpartition("/")[2]) for case in _cases(schedule, rows, probabilities))


def _candidates(schedule: Schedule) -> Iterator[tuple[Any, ...]]:
    for name, search in _searches(schedule):
        for one in search.candidates:
            for budget, score in one.scores.items():
                chosen = one is search.winner and budget == 1
                yield *name, one.number, one.source, budget, score, chosen, json.dumps(one.settings)


def _outer_fits(schedule: Schedule) -> Iterator[tuple[Any, ...]]:
    for name, search in _searches(schedule):
        if search.refit and (status := _status(schedule, search.refit.key)):
            yield *name, json.dumps(search.refit.request.settings), status, search.refit.key


def _curves(schedule: Schedule) -> Iterator[tuple[Any, ...]]:
    for name, search in _searches(schedule):
        if record := schedule.refit_record(search):
            yield from ((*name, point["stage"], point["epoch"], point["loss"]) for point in record.curve)


def _fits(schedule: Schedule) -> Iterator[tuple[Any, ...]]:
    for key, fit in schedule.fits.items():
        if status := _status(schedule, key):
            record, request = schedule.records.get(key), fit.request
            seconds, finished = (round(record.seconds, 3), record.finished) if record else (None, None)
            where = fit.method, fit.fraction, fit.split.repeat, " ".join(fit.split.held_out)
            role = "outer" if request.keep_model else "inner"
            yield *where, request.budget, json.dumps(request.settings), seconds, status, finished, role, key


def _status(schedule: Schedule, key: str) -> str | None:
    if record := schedule.records.get(key):
        return "diverged" if record.diverged else "done"
    return "failed" if key in schedule.errors else None
