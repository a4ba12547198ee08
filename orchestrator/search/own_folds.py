"""The outer folds that a manifest's fold column gives, under the user's names for them."""

import re

import numpy as np
import pandas as pd

from data_prep.errors import InputError, listing
from data_prep.manifest.naming import label_key, usual_spellings
from data_prep.manifest.parts import PARTS, part_numbers
from orchestrator.study.schema import Study


def own_folds(samples: pd.DataFrame, units: np.ndarray, study: Study) -> tuple[np.ndarray, list[str]]:
    """Each sample's fold as a number from 0, and each number's name."""
    column = f"`{study.data.columns.get('fold', 'fold')}` column"
    if isinstance(study.folds.split, tuple):
        raise InputError(
            f"The manifest's {column} gives the folds, and the study has `folds.split`: keep one of them. "
            "If the column says train, val or test, write `split: column`."
        )
    folds = fold_names(samples["fold"])
    if study.folds.split:
        if (parts := part_numbers(folds)) is None:
            found = sorted(set(folds))[:20]
            raise InputError(f"With `folds.split: column`, the {column} must hold train, val and test, not {found}.")
        folds = parts.map(PARTS.__getitem__)
    if (folds == "").any():
        raise InputError(f"The {column} is empty for: {', '.join(samples['sample'][folds == ''][:20])}.")
    if divided := _divided(folds, samples["patient"].to_numpy()):
        shown = [f"'{patient}' (folds {', '.join(its.unique())})" for patient, its in divided.items()]
        raise InputError(
            f"The {column} splits {len(divided)} patient(s), which would leak: {', '.join(shown[:20])}. "
            "Put all of a patient's rows in one fold."
        )
    if divided := _divided(folds, units):
        members = samples["sample"] + " (patient " + samples["patient"] + ", fold " + folds + ")"
        raise InputError(
            f"The {column} splits {len(divided)} group(s) of patients whose scans are near copies, which would leak:\n"
            f"{listing([', '.join(members[its.index]) for its in divided.values()])}\n"
            "Put each group in one fold, or list the copies under `data.exclude`. To see them side by side, set "
            "`data.near_copies: ignore`, run `nestfold prepare` and open review.html."
        )
    names = sorted(set(folds), key=lambda name: re.sub(r"\d+", lambda number: number[0].zfill(9), name.casefold()))
    names = list(PARTS) if study.folds.split else names
    if len(names) < 2:
        raise InputError(f"The {column} holds one fold, '{names[0]}', and at least 2 are needed.")
    if study.folds.outer not in (None, len(names)):
        raise InputError(f"`folds.outer` is {study.folds.outer}, but the {column} holds {len(names)} folds.")
    return folds.map({name: index for index, name in enumerate(names)}).to_numpy(int), names


def fold_names(cells: pd.Series) -> pd.Series:
    """One spelling for each fold. Spreadsheets write fold 1 as 1, 01 or 1.0."""
    written = cells.str.strip().str.replace(r"^0*(\d+?)(?:[.,]0*)?$", r"\1", regex=True)
    return written.map(label_key).map(usual_spellings(written))


def _divided(folds: pd.Series, owners: np.ndarray) -> dict[str, pd.Series]:
    """The folds of each owner that has several."""
    several = (folds.groupby(owners).transform("nunique") > 1).to_numpy()
    return dict(list(folds[several].groupby(owners[several])))
