"""`finalize`: the study's search once more over all patients, and the model that it chooses."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import cast

import numpy as np
import pandas as pd

from data_prep.audit.fingerprints import fingerprints
from data_prep.cohort.prepared import Cohort
from data_prep.cohort.preprocessing import template_is_a_patient
from data_prep.errors import InputError
from data_prep.hashing import bytes_digest, file_digest
from orchestrator.commands.report import report_tables
from orchestrator.evaluation.expected import expected_scores
from orchestrator.evaluation.inputs.run_results import run_results
from orchestrator.evaluation.inputs.saved_run import SavedRun
from orchestrator.evaluation.statistics.decision import fit_decision
from orchestrator.execution.runner import SearchRunner
from orchestrator.observer import Observer
from orchestrator.report.pages.model_card import model_card
from orchestrator.search.earlier_candidates import with_earlier_candidates
from orchestrator.search.folds import FoldPlan
from orchestrator.search.halving import plan_search
from orchestrator.search.run_writer import data_hash
from orchestrator.storage.decision import Decision
from orchestrator.storage.input_copies import checked_copies, copy_input, named_files, recipe_copy
from orchestrator.storage.records import FitStore
from orchestrator.storage.run_folder import RunFolder
from orchestrator.storage.run_state import Provenance, RunState
from orchestrator.storage.saved_model import SavedModel, SummaryRow, require_empty
from orchestrator.storage.shareable_settings import without_paths
from orchestrator.storage.tables import SEARCH, TableName, probability_columns, read_run_table, table_file
from orchestrator.study.faults import unknown
from orchestrator.study.methods import Method
from orchestrator.study.named_files import files_read
from orchestrator.study.reading import build_study
from orchestrator.study.schema import tested_inner_fold
from trainables.contract.references import RecipeReference
from trainables.contract.request import SettingValues
from trainables.recipes.user_modules import code_of, library_stamps


@dataclass(frozen=True)
class _Trained:
    """The fit that becomes the model."""

    key: str
    settings: SettingValues
    rows: np.ndarray  # of the cohort, that it trained on
    decision: Decision | None
    versions: dict[str, str]
    seen: np.ndarray  # those, and any that only chose its settings and threshold


def finalize(
    run: Path,
    method: str | None,
    out: Path,
    observer: Observer,
    *,
    outer: int | None = None,
    share_template: bool = False,
    workers: int | None = None,
    address: str | None = None,
) -> None:
    """With `outer`, save that outer fold's model, at the largest label fraction, in place of a final one."""
    folder = RunFolder(run)
    folder.counts()  # refuses what is no run folder, before a lock is made in it
    require_empty(out)
    with folder.locked():
        state = RunState.read(folder.path)
        if not state.complete:
            raise InputError(f"{run} is incomplete, so there is no estimate to quote. Finish it with `nestfold run`.")
        name, cohort = _chosen(method, state.study.methods), _cohort_as_it_ran(folder, state)
        if template_is_a_patient(cohort) and not share_template:
            raise InputError(
                "The template is one of your patients' own head scans, and a model's folder holds its template: "
                "whoever gets the model gets that scan, face included. Nothing has been written. "
                "Add --share-template if that is acceptable, or run the study with a public template."
            )
        recipe = _recipe_as_it_ran(folder.path, state, name)
        tested = None if outer is None else _outer_fit(folder.path, state, name, cohort, outer)
        estimate = _estimate(folder.path, name, state.study.label_fractions[-1])  # before training, as it may refuse
        trained = tested or _final_fit(folder, state, name, cohort, observer, workers, address)
        weights = FitStore(folder.path).weights(trained.key)
        copies = {written: folder.path / copy for written, copy in state.input_files.items()}
        settings, inputs = without_paths(trained.settings, copies, observer.tell)
        code = code_of(recipe.file) if recipe.file else None
        modules = {module.name: module.file for module in code.modules} if code else {}
        model = SavedModel(
            method=name,
            recipe=recipe.at(Path(recipe.file.name)) if recipe.file else recipe,
            recipe_hash=file_digest(recipe.file) if recipe.file else None,
            settings=settings,
            classes=cohort.classes,
            positive=cohort.positive,
            decision=trained.decision,
            columns={str(role): header for role, header in state.study.data.columns.items()},
            weights_hash=bytes_digest(weights),
            estimate=estimate,
            versions=trained.versions,
            fingerprints=fingerprints(cohort, trained.seen),
            recipe_modules={one.name: bytes_digest(one.source) for one in code.modules[1:]} if code else None,
            recipe_libraries=library_stamps(code) if code else {},
            setting_files=list(inputs),
        )
        card = model_card(model, state, cohort.samples.iloc[trained.rows], outer)
        model.save(out, weights, cohort, modules | {place: file for place, file in inputs.items() if file}, card)


def _chosen(name: str | None, methods: Mapping[str, Method]) -> str:
    if name is None and len(methods) > 1:
        raise InputError(f"Choose a --method: {', '.join(methods)}")
    name = name or next(iter(methods))
    if name not in methods:
        raise InputError(f"--method: {unknown(name, methods, 'method')}")
    return name


def _cohort_as_it_ran(folder: RunFolder, state: RunState) -> Cohort:
    with suppress(OSError, ValueError, TypeError, LookupError):
        if data_hash(cohort := Cohort.open(folder.prepared), state.study) == state.data_hash:
            return cohort
    raise InputError(f"{folder.prepared} is missing, or is not what the study ran on. `nestfold run` makes it again.")


def _recipe_as_it_ran(run: Path, state: RunState, method: str) -> RecipeReference:
    """Whatever has become of the user's own file."""
    recipe = state.study.methods[method].recipe
    return recipe.at(recipe_copy(run, state.recipe_files[method])) if recipe.file else recipe


def _input_copies(folder: RunFolder, state: RunState, method: str) -> dict[str, str]:
    """The copies of the weights. Format 1 kept none, so there the originals must do."""
    if not state.folds_hash:
        return {written: copy_input(file, folder.files) for written, file in named_files(state.study).items()}
    copies = checked_copies(folder.path, state.input_files)
    for written in files_read([state.study.methods[method]]):
        if written in state.input_files and written not in copies:
            copy = folder.path / state.input_files[written]
            raise InputError(f"{copy} is missing, or is not the file that was used. `nestfold run` copies it again.")
    return copies


def _final_fit(
    folder: RunFolder,
    state: RunState,
    method: str,
    cohort: Cohort,
    observer: Observer,
    workers: int | None,
    address: str | None,
) -> _Trained:
    state = state.model_copy(update={"input_files": _input_copies(folder, state, method)})
    only = Method(_recipe_as_it_ran(folder.path, state, method), state.study.methods[method].settings)
    study = build_study({**state.study.model_dump(mode="json"), "methods": {method: only}, "baseline": method})
    units = read_run_table(folder.path, "folds", state.classes).query("repeat == 0")["unit"].tolist()
    plan = plan_search(study, FoldPlan(cohort.samples, study, 0, units), method, 1.0, outer=None)
    plans = with_earlier_candidates([plan], study, folder.path, state)
    runner = SearchRunner(study, folder, cohort, plans, observer, Provenance.of(state))
    schedule = runner.fit(runner.replay(), workers, address)
    runner.require_complete(schedule)
    [search], maker = schedule.searches, schedule.maker
    assert search.refit and search.winner
    _, rows, probabilities = zip(*search.inner_predictions(search.winner), strict=True)
    decision = fit_decision(
        maker.labels[np.concatenate(rows)],
        np.concatenate(probabilities),
        maker.positive,
        study.report.target_sensitivity,
    )
    fit = search.refit
    everyone = plan.refit.train
    return _Trained(fit.key, fit.request.settings, everyone, decision, runner.provenance.versions, everyone)


def _outer_fit(run: Path, state: RunState, method: str, cohort: Cohort, outer: int) -> _Trained:
    """From the folder's own tables, and not by searching again: a later release may propose other candidates."""
    fraction = state.study.label_fractions[-1]
    folds = read_run_table(run, "folds", state.classes).query("repeat == 0")
    if outer not in (known := sorted(set(folds["outer"].dropna().astype(int)))):
        named = dict(sorted(zip(folds["outer"], folds["fold"], strict=True))) if "fold" in folds else known
        raise InputError(f"--outer is {outer}, and this run's outer folds are {named}.")

    def its_rows(name: TableName) -> pd.DataFrame:
        table = read_run_table(run, name, state.classes)
        return table[(table[SEARCH] == [method, fraction, 0, outer]).all(axis=1)]

    fits, inner = its_rows("outer_fits").query("status == 'done'"), its_rows("inner_predictions")
    for name, whole in (("outer_fits", len(fits) == 1), ("inner_predictions", inner.empty == its_rows("search").empty)):
        if not whole:
            raise InputError(f"{table_file(run, name)} lacks {method}'s fold {outer}. `nestfold run` writes it again.")
    decision = None
    if not inner.empty:
        labels = pd.Index(state.classes).get_indexer(inner["label"])
        probabilities = inner[probability_columns(state.classes)].to_numpy(float)
        positive = state.classes.index(state.positive) if state.positive else None
        decision = fit_decision(labels, probabilities, positive, state.study.report.target_sensitivity)
    used = folds["sample"][(folds["outer"] != outer) & (folds["min_fraction"] <= fraction)]
    seen = rows = np.flatnonzero(cohort.samples["sample"].isin(used))
    if not state.study.folds.refit:
        validated = [own["sample"] for _, own in inner.groupby("inner", sort=False)]
        left_out = cohort.samples["sample"].isin(validated[tested_inner_fold(outer, len(validated))])
        rows = np.setdiff1d(seen, np.flatnonzero(left_out))
    return _Trained(fits["key"].item(), json.loads(fits["settings"].item()), rows, decision, state.versions, seen)


def _estimate(run: Path, method: str, fraction: float) -> list[SummaryRow]:
    summary = report_tables(run)["summary"]
    rows = pd.DataFrame(expected_scores(run_results(SavedRun(run)), method, fraction))
    rows = rows.merge(summary[["method", "fraction", "metric", "pooled"]], how="left")
    return cast(list[SummaryRow], rows.astype(object).where(rows.notna(), None).to_dict("records"))
