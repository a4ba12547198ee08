"""A linear fit, as a pure function from a request and its arrays to held-out predictions."""

from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import numpy as np

from trainables.contract.request import FitRequest, FitResult
from trainables.linear.prediction import results
from trainables.linear.solver import Design
from trainables.recipes import catalogue

DESIGNS_KEPT = 12  # a search's inner folds, with room to spare
MOST_VALUES_KEPT = 2**20  # in one design; with more, making it is a small part of a fit


def run_linear_fit(request: FitRequest) -> FitResult:
    strength = catalogue.linear_settings(request.recipe, request.settings).strength
    files, train = (request.arrays.get("features"), request.arrays.get("columns")), np.asarray(request.train, np.int64)
    arrays = [_mapped(file) if file else None for file in files]
    small = len(train) * sum(array.shape[1] for array in arrays if array is not None) <= MOST_VALUES_KEPT
    design = (_design if small else _design.__wrapped__)(files, train.tobytes())
    head = design.solve(np.asarray(request.labels), request.classes, strength)

    held_out = np.concatenate([train[:0], *request.held_out])
    features, cells = (None if array is None else array[held_out] for array in arrays)
    if not request.keep_model:
        return FitResult(head.probabilities(features, cells), [])
    places = _mapped(request.arrays["places"])[held_out] if "places" in request.arrays else None
    result = results(request.recipe, request.settings, head, features, cells, places)
    return replace(result, weights=head.to_bytes() if request.keep_weights else None)


@lru_cache(DESIGNS_KEPT)
def _design(files: tuple[Path | None, Path | None], train: bytes) -> Design:
    """Shared by a split's strengths. A file is named by its content, so its name is key enough."""
    rows = np.frombuffer(train, np.int64)
    return Design.of(*(None if file is None else _mapped(file)[rows] for file in files))


def _mapped(file: Path) -> np.ndarray:
    return np.asarray(np.load(file, mmap_mode="r"))
