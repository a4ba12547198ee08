"""A schedule's finished fits as the run folder's tables."""

import json
from collections.abc import Callable, Iterator
from dataclasses import asdict
from functools import partial

import numpy as np
import pandas as pd

from orchestrator.search.ensembles import Ensembles, Tested, name_of
from orchestrator.search.halving import Search
from orchestrator.search.inner_curves import winners_points
from orchestrator.search.schedule import Schedule
from orchestrator.storage.tables import CASE, TableName, columns_of

Row = tuple[object, ...]  # in the order of its table's columns


def result_tables(
    schedule: Schedule | None, classes: list[str], ensembles: Ensembles | None = None
) -> dict[TableName, pd.DataFrame]:
    combined = list(ensembles.finished(schedule)) if schedule and ensembles else []
    sources: dict[TableName, Callable[[Schedule], Iterator[Row]]] = {
        "predictions": partial(_predictions, combined),
        "inner_predictions": partial(_inner_predictions, combined),
        "ensembles": lambda _: _weights(combined),
        "search": _candidates,
        "outer_fits": _outer_fits,
        "curves": _curves,
        "inner_curves": _inner_curves,
        "fits": _fits,
    }
    return {
        name: pd.DataFrame(rows(schedule) if schedule else [], columns=columns_of(name, classes))
        for name, rows in sources.items()
    }


def _searches(schedule: Schedule) -> Iterator[tuple[Row, Search]]:
    """In the study file's order, each with its values of the SEARCH columns."""
    methods = list(schedule.maker.study.methods)
    named = [(name_of(search), search) for search in schedule.searches]
    yield from sorted(named, key=lambda one: (methods.index(one[0][0]), *one[0][1:]))


def _cases(schedule: Schedule, rows: np.ndarray, probabilities: np.ndarray) -> Iterator[Row]:
    samples = schedule.maker.cohort.samples
    return zip(*(samples[column].iloc[rows].tolist() for column in CASE), *probabilities.T.tolist(), strict=True)


def _predictions(combined: list[Tested], schedule: Schedule) -> Iterator[Row]:
    for name, search in _searches(schedule):
        if record := schedule.refit_record(search):
            for rows in search.plan.refit.held_out.values():
                yield from ((*name, *case) for case in _cases(schedule, rows, record.probabilities))
    for name, _, rows, probabilities in combined:
        yield from ((*name, *case) for case in _cases(schedule, rows, probabilities))


def _inner_predictions(combined: list[Tested], schedule: Schedule) -> Iterator[Row]:
    searched = [
        (name, search.inner_predictions(search.winner)) for name, search in _searches(schedule) if search.winner
    ]
    for name, folds in [*searched, *((name, ensemble.inner) for name, ensemble, _, _ in combined)]:
        for inner, rows, probabilities in folds:
            yield from ((*name, *case, inner.rpartition("/")[2]) for case in _cases(schedule, rows, probabilities))


def _weights(combined: list[Tested]) -> Iterator[Row]:
    for name, ensemble, _, _ in combined:
        yield from ((*name, member, term.weight, json.dumps(asdict(term))) for member, term in ensemble.terms.items())


def _candidates(schedule: Schedule) -> Iterator[Row]:
    for name, search in _searches(schedule):
        for one in search.candidates:
            for budget, score in one.scores.items():
                chosen, folds = one is search.winner and budget == 1, len(one.by_fold[budget])
                yield *name, one.number, one.source, budget, score, chosen, json.dumps(one.settings), folds


def _outer_fits(schedule: Schedule) -> Iterator[Row]:
    for name, search in _searches(schedule):
        if search.refit and (status := _status(schedule, search.refit.key)):
            request = search.refit.request
            yield *name, json.dumps(request.settings), status, search.refit.key, len(request.parts) or 1


def _curves(schedule: Schedule) -> Iterator[Row]:
    for name, search in _searches(schedule):
        if record := schedule.refit_record(search):
            yield from ((*name, point["stage"], point["epoch"], point["loss"]) for point in record.curve)


def _inner_curves(schedule: Schedule) -> Iterator[Row]:
    for name, search in _searches(schedule):
        yield from ((*name, *point) for point in winners_points(search, schedule.maker, schedule.store))


def _fits(schedule: Schedule) -> Iterator[Row]:
    for key, fit in schedule.fits.items():
        if status := _status(schedule, key):
            record, request = schedule.records.outlines.get(key), fit.request
            seconds, finished = (round(record.seconds, 3), record.finished) if record else (None, None)
            where = fit.method, fit.fraction, fit.split.repeat, " ".join(fit.split.held_out)
            role = "outer" if request.keep_model else "inner"
            yield *where, request.budget, json.dumps(request.settings), seconds, status, finished, role, key


def _status(schedule: Schedule, key: str) -> str | None:
    if record := schedule.records.outlines.get(key):
        return "diverged" if record.diverged else "done"
    return "failed" if key in schedule.errors else None
