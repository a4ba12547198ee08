"""A run folder's earlier versions: each study that had results, with its tables and report, in history/1, 2, ..."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

import pandas as pd

from data_prep.errors import InputError
from data_prep.files import make_folder
from data_prep.owned_folder import OwnedFolder
from orchestrator.hashing import digest
from orchestrator.storage.run_folder import HISTORY, RECORDS, RunFolder
from orchestrator.storage.run_state import RunState
from orchestrator.storage.tables import read_run_table, table_file
from orchestrator.study.named_files import with_texts
from orchestrator.study.reading import write_study

STUDY_FILE = "study.yaml"


def folds_hash(run: Path, classes: list[str]) -> str:
    """For format 1, whose run.json has none."""
    try:
        return hash_of_folds(read_run_table(run, "folds", classes))
    except InputError:
        return ""


def hash_of_folds(folds: pd.DataFrame) -> str:
    return digest(folds["sample"].tolist(), folds["outer"].astype(float).fillna(-1).tolist())


def has_predictions(run: Path) -> bool:
    file = table_file(run, "predictions")
    if not file.is_file():
        return False
    with file.open("rb") as lines:
        return bool(lines.readline() and lines.readline())


def designs_seen(run: Path) -> list[str]:
    """As the latest version in the history knew them, for a folder that has lost its own run.json."""
    numbered = [folder for folder in (run / HISTORY).glob("*") if folder.name.isdecimal()]
    for folder in sorted(numbered, key=lambda folder: -int(folder.name)):
        with suppress(InputError):
            state = RunState.read(folder)
            return sorted({*state.seen, *([state.design] if state.complete else [])})
    return []


def keep_version(folder: RunFolder, state: RunState | None, report_files: Iterable[str]) -> Path | None:
    """Copy the results into the history, if there are any. Fits are shared by all versions, and stay where they are."""
    if not has_predictions(folder.path):
        return None
    with _next_folder(folder.files, "") as (staging, target):
        _copy(folder.path, [*RECORDS, *report_files], staging)
        if state:
            write_study(_study_from_copies(state), staging / STUDY_FILE)
    return target


def keep_report(folder: RunFolder, report_files: Iterable[str]) -> Path:
    """Before another release of nestfold words or computes the same results otherwise."""
    with _next_folder(folder.files, "report-") as (staging, target):
        _copy(folder.path, report_files, staging)
    return target


@contextmanager
def _next_folder(files: OwnedFolder, prefix: str) -> Iterator[tuple[Path, Path]]:
    """It appears whole or not at all, under a name that nothing has."""
    make_folder(history := files.root / HISTORY, private=True)
    target = next(one for number in count(1) if not os.path.lexists(one := history / f"{prefix}{number}"))
    with files.staging() as staging:
        yield staging, target
        shutil.move(staging, target)


def _copy(source: Path, names: Iterable[str], target: Path) -> None:
    for name in names:
        if (source / name).is_file():
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(source / name, target / name)


def _study_from_copies(state: RunState) -> dict[str, object]:
    """It names the recipes as they ran, so that running it again brings that version back."""
    study = state.study.model_dump(mode="json", exclude_none=True)
    copies = {written: f"../../{name}" for written, name in state.input_files.items()}
    for name, method in study["methods"].items():
        if copy := state.recipe_files.get(name):
            method["recipe"] = f"../../{copy}:{state.study.methods[name].recipe.name}"
        if "weights" in method:
            method["weights"] = with_texts(method["weights"], lambda text: copies.get(text, text))
    if readers := study["report"].get("readers"):
        study["report"]["readers"] = copies.get(readers, readers)
    return study
