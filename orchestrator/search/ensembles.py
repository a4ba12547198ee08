"""Ensembles, worked out from their members' finished searches. Nothing is trained, and no test label is read."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from orchestrator.evaluation.statistics.stacking import blend, cross_blended, fit_blend, without_leans
from orchestrator.search.halving import Search
from orchestrator.search.schedule import Schedule
from orchestrator.storage.blend import Term

GROUPS = 5  # of patients, where one validation part must both weigh the members and score the ensemble

SearchName = tuple[str, float, int, int | None]  # method, fraction, repeat and outer fold
InnerPredictions = list[tuple[str, np.ndarray, np.ndarray]]  # each inner fold's name, rows and probabilities


@dataclass(frozen=True)
class Ensemble:
    """Of one outer fold, or of all patients."""

    terms: dict[str, Term]  # by member
    inner: InnerPredictions


Tested = tuple[SearchName, Ensemble, np.ndarray, np.ndarray]  # with its test rows, and their probabilities


def fit_ensemble(members: Mapping[str, Search], labels: np.ndarray, units: np.ndarray, metric: str) -> Ensemble:
    """`labels` and `units` are the cohort's, and only the inner folds' rows of them are read."""
    predicted = [search.inner_predictions(search.winner) for search in members.values() if search.winner]
    names, parts, _ = zip(*predicted[0], strict=True)
    rows, sizes = np.concatenate(parts), [len(part) for part in parts]
    assert all(np.array_equal(rows, np.concatenate([part for _, part, _ in one])) for one in predicted)
    probabilities = np.stack([np.concatenate([part for _, _, part in one]) for one in predicted], dtype=float)
    folds = np.repeat(np.arange(len(parts)), sizes)
    groups = folds if len(parts) > 1 else _dealt(units[rows], labels[rows])
    for member in np.flatnonzero([search.plan.averaged for search in members.values()]):
        probabilities[member] = without_leans(labels[rows], probabilities[member], folds)
    own = cross_blended(labels[rows], probabilities, folds, groups, metric)
    terms = fit_blend(labels[rows], probabilities, folds, metric)
    inner = list(zip(names, parts, np.split(own, np.cumsum(sizes)[:-1]), strict=True))
    return Ensemble(dict(zip(members, terms, strict=True)), inner)


def _dealt(units: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Patients dealt out in turn, class by class."""
    _, first, unit = np.unique(units, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(labels[first], kind="stable"))[unit] % GROUPS


class Ensembles:
    """A study's ensembles, each worked out once, as soon as all its members have a model in that fold."""

    def __init__(self, units: np.ndarray) -> None:
        self._units = units
        self._fitted: dict[SearchName, Ensemble] = {}

    def finished(self, schedule: Schedule) -> Iterator[Tested]:
        maker = schedule.maker
        searches = {name_of(search): search for search in schedule.searches}
        for method, names in maker.study.ensembles.items():
            for where in sorted({name[1:] for name in searches}):
                members = {name: searches[name, *where] for name in names}
                tested = [record.probabilities for one in members.values() if (record := schedule.refit_record(one))]
                if len(tested) < len(members):
                    continue
                if (name := (method, *where)) not in self._fitted:
                    self._fitted[name] = fit_ensemble(members, maker.labels, self._units, maker.study.search.metric)
                [rows] = members[names[0]].plan.refit.held_out.values()
                terms = list(self._fitted[name].terms.values())
                yield name, self._fitted[name], rows, blend(terms, np.stack(tested))


def name_of(search: Search) -> SearchName:
    return search.plan.method, search.plan.fraction, search.plan.repeat, search.plan.outer
