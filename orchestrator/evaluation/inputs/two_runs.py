"""Two runs' predictions for the same cases, as pairs of arms."""

from dataclasses import replace

import pandas as pd

from data_prep.errors import InputError
from orchestrator.evaluation.cases import Arm, Cases
from orchestrator.evaluation.inputs.saved_run import SavedRun

EXAMPLES = 5


def shared_cases(first: SavedRun, second: SavedRun) -> Cases:
    """Of the repeats that both have, or an InputError that says why the two cannot be paired."""
    both = f"{first.folder} and {second.folder}"
    for run in (first, second):
        if not run.state.complete:
            raise InputError(f"{run.folder} is unfinished, so it cannot be compared. Finish it with `nestfold run`.")
    a, b = (run.table("folds").drop_duplicates("sample").set_index("sample").sort_index() for run in (first, second))
    if len(alone := a.index.symmetric_difference(b.index)):
        raise InputError(
            f"{both} have different cases: {_some(alone)} in only one of them. "
            "Run both studies on one manifest, with the same `exclude`."
        )
    for column in ("label", "patient"):
        if len(odd := a.index[a[column] != b[column]]):
            raise InputError(f"{both} have different {column}s: {_some(odd)} changed. Run both on one manifest.")
    if first.state.positive != second.state.positive:
        raise InputError(
            f"{both} detect different classes, {first.state.positive} and {second.state.positive}. "
            "Run one again with the other's `positive`."
        )
    repeats = min(first.cases.repeats, second.cases.repeats)
    ours, theirs = (run.cases.rows[run.cases.rows["repeat"] < repeats] for run in (first, second))
    if (
        ours[["repeat", "outer", "sample"]].to_numpy().tolist()
        != theirs[["repeat", "outer", "sample"]].to_numpy().tolist()
    ):
        raise InputError(
            f"{both} have different folds, so their models learnt from different patients and cannot be paired. "
            "Run both with the same `seed` and `folds`, or give the manifest a `fold` column."
        )
    # Patients that either audit joined by near copies are not independent.
    return replace(first.cases, rows=min(ours, theirs, key=lambda rows: rows["unit"].nunique()))


def paired_arms(first: SavedRun, second: SavedRun, cases: Cases) -> list[tuple[Arm, Arm]]:
    """A method meets its namesake in the other run or, failing that, the other's baseline."""
    a, b = first.study, second.study
    fractions = [fraction for fraction in a.label_fractions if fraction in b.label_fractions]
    if not fractions:
        raise InputError(
            f"{first.folder} has the label fractions {a.label_fractions}, and {second.folder} has "
            f"{b.label_fractions}. Add one of them to the other study."
        )
    pairs = [(name, name if name in b.methods else b.baseline) for name in a.methods]
    pairs += [(a.baseline, name) for name in b.methods if name not in a.methods]
    return [
        (_arm(first, ours, fraction, cases), _arm(second, theirs, fraction, cases))
        for fraction in fractions
        for ours, theirs in dict.fromkeys(pairs)
    ]


def _arm(run: SavedRun, method: str, fraction: float, cases: Cases) -> Arm:
    predictions = run.rows_of("predictions", method, fraction)
    if not predictions.duplicated(["repeat", "sample"]).any():
        arm = cases.arm(method, fraction, cases.align(predictions))
        if arm.complete:
            return arm
    raise InputError(f"{run.folder / 'predictions.csv'} lacks or repeats rows. `nestfold run` writes it again.")


def _some(samples: pd.Index) -> str:
    listed = ", ".join(samples[:EXAMPLES]) + ", ..." * (len(samples) > EXAMPLES)
    return f"{len(samples)} sample(s) ({listed})"
