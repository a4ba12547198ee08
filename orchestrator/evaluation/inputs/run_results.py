"""A run's predictions, with all that its inner predictions decide: calibration, threshold and choice of method."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from data_prep.errors import InputError
from orchestrator.evaluation.cases import CASE_COLUMNS, Arm, Results, Unfinished, probabilities_of
from orchestrator.evaluation.inputs.readers_file import read_answers
from orchestrator.evaluation.inputs.saved_run import SavedRun
from orchestrator.evaluation.statistics.decision import apply_decision, fit_decision
from orchestrator.evaluation.statistics.metrics import score
from orchestrator.storage.tables import CASE, SEARCH

INNER_CHOICE = "method chosen on inner folds"


def run_results(run: SavedRun) -> Results:
    study, cases = run.study, run.cases
    arms = [_arm(run, name, share) for name in study.methods for share in study.label_fractions]
    samples = run.cohort.samples if run.cohort else run.table("folds").drop_duplicates("sample")[CASE]
    excluded: Literal["unknown"] | tuple[()] = "unknown" if study.data.exclude else ()
    results = Results(
        cases,
        arms,
        baseline=study.baseline,
        samples=samples.set_index("sample"),
        settings=study.report
        if run.cohort
        else study.report.model_copy(update={"subgroups": [], "characteristics": []}),
        metric=study.search.metric,
        seed=study.seed,
        unfinished=_unfinished(run, arms),
        answers=read_answers(run.readers_file, samples, cases.classes, excluded) if run.readers_file else None,
    )
    return replace(results, inner_choice=list(_inner_choice(run, results)))


def _arm(run: SavedRun, method: str, fraction: float) -> Arm:
    cases, predictions = run.cases, run.rows_of("predictions", method, fraction)
    if predictions.duplicated(CASE_COLUMNS).any():
        raise InputError(f"{run.folder / 'predictions.csv'} repeats rows. `nestfold run` writes it again.")
    raw = cases.arm(method, fraction, cases.align(predictions))
    validated = run.rows_of("inner_predictions", method, fraction)
    inner = validated.groupby(["repeat", "outer"]).indices
    if not raw.complete or inner.keys() != cases.folds.keys():
        return raw
    calibrated, chosen, thresholds = raw.probabilities.copy(), raw.chosen.copy(), []
    labels, probabilities = _labelled(run, validated)
    patients, tested = validated["patient"].to_numpy(), cases.rows["patient"].to_numpy()
    for fold, rows in cases.folds.items():
        own = inner[fold]
        if not set(patients[own]).isdisjoint(tested[rows]):
            raise InputError(
                f"{run.folder / 'inner_predictions.csv'} holds test patients of outer fold {fold[1]}, so it does "
                "not belong with folds.csv. `nestfold run` writes both again."
            )
        decision = fit_decision(labels[own], probabilities[own], cases.positive, run.study.report.target_sensitivity)
        calibrated[rows], chosen[rows] = apply_decision(decision, raw.probabilities[rows], cases.positive)
        thresholds += [] if decision.threshold is None else [decision.threshold]
    return replace(raw, decided=Arm(method, fraction, calibrated, chosen, thresholds=tuple(thresholds)))


def _inner_choice(run: SavedRun, results: Results) -> Iterator[Arm]:
    """In each outer fold, the predictions of the method with the best inner score."""
    if len(results.methods) < 2 or INNER_CHOICE in results.methods:
        return
    inner_scores = _inner_scores(run)
    for fraction in results.fractions:
        rivals = [arm for arm in results.arms if arm.fraction == fraction]
        scores = np.array(
            [[inner_scores.get((arm.method, fraction, *fold), np.nan) for arm in rivals] for fold in run.cases.folds]
        )
        if all(arm.complete for arm in rivals) and not np.isnan(scores).any():
            winners = zip(scores.argmax(1), run.cases.folds.values(), strict=True)
            chosen = np.vstack([rivals[i].probabilities[rows] for i, rows in winners])
            yield run.cases.arm(INNER_CHOICE, fraction, chosen)


def _inner_scores(run: SavedRun) -> dict[tuple[Any, ...], float]:
    """By (method, fraction, repeat, outer): the chosen settings' mean score over the inner folds."""
    inner, metric = run.table("inner_predictions"), run.study.search.metric
    labels, probabilities = _labelled(run, inner)
    scores: dict[tuple[Any, ...], list[float]] = {}
    for (*search, _), rows in inner.groupby([*SEARCH, "inner"]).indices.items():
        value = score(metric, labels[rows], probabilities[rows], run.cases.positive)
        scores.setdefault(tuple(search), []).append(value)
    return {search: pd.Series(values).mean() for search, values in scores.items()}


def _labelled(run: SavedRun, predictions: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    classes = run.cases.classes
    return pd.Index(classes).get_indexer(predictions["label"]), probabilities_of(predictions, classes)


def _unfinished(run: SavedRun, arms: list[Arm]) -> Unfinished | None:
    if run.state.complete and all(arm.complete for arm in arms):
        return None
    fitted = [arm for arm in arms if arm.method in run.study.fitted_methods]
    finished = [np.isfinite(arm.probabilities[rows]).all() for arm in fitted for rows in run.cases.folds.values()]
    broken = run.table("outer_fits")["status"].isin(["failed", "diverged"]).sum()
    return Unfinished(int(sum(finished)), len(finished), int(broken))
