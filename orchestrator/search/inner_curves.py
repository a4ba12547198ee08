"""The held-out predictions that inner fits made as they trained, scored here, as a fit has no held-out label."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from orchestrator.evaluation.statistics.logistic import log_softmax
from orchestrator.evaluation.statistics.metrics import score
from orchestrator.search.fits import Fit, FitMaker
from orchestrator.search.halving import Search
from orchestrator.storage.records import FitStore
from trainables.contract.trace import Trace


class Point(NamedTuple):
    inner: str
    epoch: int
    loss: float
    held_out_loss: float
    score: float


_scored: WeakKeyDictionary[Search, list[Point]] = WeakKeyDictionary()  # the tables are written many times in a run


def scored_points(trace: Trace, fit: Fit, inner: str, maker: FitMaker) -> list[Point]:
    """Of one held-out group alone: a shared fit's other group is the test fold of the search that this one serves."""
    labels, metric, points = maker.labels[fit.split.held_out[inner]], maker.study.search.metric, []
    for epoch, logits in zip(trace.epochs.tolist(), trace.logits, strict=True):
        if np.isfinite(own := fit.group(logits, inner)).all():
            logs = log_softmax(own.astype(float))
            loss = -float(logs[np.arange(len(labels)), labels].mean())
            scored = score(metric, labels, np.exp(logs), maker.positive)
            points.append(Point(inner.rpartition("/")[2], epoch, float(trace.losses[epoch - 1]), loss, scored))
    return points


def winners_points(search: Search, maker: FitMaker, store: FitStore) -> list[Point]:
    """Of the chosen settings at full length, inner fold after inner fold. One fit's trace is in memory at a time."""
    if search.winner and search not in _scored:
        fits = zip(search.inner_fits(search.winner), search.plan.inner, strict=True)
        traces = ((store.trace(fit.key), fit, inner) for fit, (_, inner) in fits if fit.request.watched)
        _scored[search] = [
            point for trace, fit, inner in traces if trace for point in scored_points(trace, fit, inner, maker)
        ]
    return _scored.get(search, [])
