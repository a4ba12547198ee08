"""The fits that become a model: those of one outer fold, or of the study's search once more over all patients."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from data_prep.cohort.prepared import Cohort
from data_prep.errors import InputError
from orchestrator.evaluation.statistics.decision import fit_decision
from orchestrator.execution.runner import SearchRunner
from orchestrator.execution.session import Session
from orchestrator.observer import Observer
from orchestrator.search.earlier_candidates import with_earlier_candidates
from orchestrator.search.ensembles import fit_ensemble
from orchestrator.search.folds import FoldPlan
from orchestrator.search.halving import plan_search
from orchestrator.storage.blend import Term
from orchestrator.storage.decision import Decision
from orchestrator.storage.input_copies import checked_copies, copy_input, named_files, recipe_copy
from orchestrator.storage.run_folder import RunFolder
from orchestrator.storage.run_state import Provenance, RunState
from orchestrator.storage.tables import SEARCH, TableName, probability_columns, read_run_table, table_file
from orchestrator.study.methods import Method
from orchestrator.study.named_files import files_read
from orchestrator.study.reading import build_study
from orchestrator.study.schema import Study, tested_inner_fold
from trainables.contract.references import RecipeReference
from trainables.contract.request import SettingValues


@dataclass(frozen=True)
class TrainedFit:
    method: str
    key: str
    settings: SettingValues
    models: int  # how many it averages


@dataclass(frozen=True)
class Trained:
    fits: list[TrainedFit]
    terms: list[Term]  # an ensemble's, one for each fit
    decision: Decision | None
    rows: np.ndarray  # of the cohort, that it trained on
    seen: np.ndarray  # those, and any that only chose its settings and threshold
    versions: dict[str, str]
    input_files: dict[str, str]


def fitted_for(study: Study, method: str) -> list[str]:
    """An ensemble's members, or the method itself."""
    return study.ensembles.get(method, [method])


def recipe_as_it_ran(run: Path, state: RunState, method: str) -> RecipeReference:
    """Whatever has become of the user's own file."""
    recipe = state.study.methods[method].recipe
    return recipe.at(recipe_copy(run, state.recipe_files[method])) if recipe.file else recipe


def final_fits(
    folder: RunFolder,
    state: RunState,
    method: str,
    cohort: Cohort,
    observer: Observer,
    workers: int | None,
    address: str | None,
) -> Trained:
    names = fitted_for(state.study, method)
    state = state.model_copy(update={"input_files": _input_copies(folder, state, names)})
    study = _study_of(folder.path, state, names)
    folds = FoldPlan(
        cohort.samples,
        study,
        0,
        read_run_table(folder.path, "folds", state.classes).query("repeat == 0")["unit"].tolist(),
    )
    plans = [plan_search(study, folds, name, 1.0, outer=None) for name in names]
    plans = with_earlier_candidates(plans, study, folder.path, state)
    runner = SearchRunner(study, folder, cohort, plans, observer, Provenance.of(state))
    schedule = runner.fit(runner.replay(), Session(address, workers, study.resources))
    runner.require_complete(schedule)
    searches, maker = {search.plan.method: search for search in schedule.searches}, schedule.maker
    fits, terms = [], []
    for name, search in searches.items():
        assert search.refit and search.winner
        request, inner = search.refit.request, search.inner_predictions(search.winner)
        fits.append(TrainedFit(name, search.refit.key, request.settings, len(request.parts) or 1))
    if method not in searches:
        ensemble = fit_ensemble(searches, maker.labels, folds.units, study.search.metric)
        terms, inner = list(ensemble.terms.values()), ensemble.inner
    _, rows, probabilities = zip(*inner, strict=True)
    labels, target = maker.labels[np.concatenate(rows)], study.report.target_sensitivity
    decision = fit_decision(labels, np.concatenate(probabilities), maker.positive, target)
    everyone, provenance = plans[0].refit.train, runner.provenance
    return Trained(fits, terms, decision, everyone, everyone, provenance.versions, provenance.input_files)


def outer_fits(run: Path, state: RunState, method: str, cohort: Cohort, outer: int) -> Trained:
    """From the folder's own tables, and not by searching again: a later release may propose other candidates."""
    fraction, names = state.study.label_fractions[-1], fitted_for(state.study, method)
    folds = read_run_table(run, "folds", state.classes).query("repeat == 0")
    if outer not in (known := sorted(set(folds["outer"].dropna().astype(int)))):
        named = dict(sorted(zip(folds["outer"], folds["fold"], strict=True))) if "fold" in folds else known
        raise InputError(f"--outer is {outer}, and this run's outer folds are {named}.")

    def rows_of(name: TableName, of: str) -> pd.DataFrame:
        table = read_run_table(run, name, state.classes)
        return table[(table[SEARCH] == [of, fraction, 0, outer]).all(axis=1)]

    def require(whole: bool, name: TableName, of: str) -> None:
        if not whole:
            raise InputError(f"{table_file(run, name)} lacks {of}'s fold {outer}. `nestfold run` writes it again.")

    fits, terms = [], []
    for name in names:
        require(len(done := rows_of("outer_fits", name).query("status == 'done'")) == 1, "outer_fits", name)
        settings = json.loads(done["settings"].item())
        fits.append(TrainedFit(name, done["key"].item(), settings, int(done["models"].item())))
    inner = rows_of("inner_predictions", method)
    require(inner.empty == rows_of("search", names[0]).empty, "inner_predictions", method)
    if method not in names:
        require((members := rows_of("ensembles", method))["member"].tolist() == names, "ensembles", method)
        terms = [Term(**json.loads(text)) for text in members["term"]]
    used = folds["sample"][(folds["outer"] != outer) & (folds["min_fraction"] <= fraction)]
    seen = rows = np.flatnonzero(cohort.samples["sample"].isin(used))
    if not state.study.folds.refit:
        validated = [own["sample"] for _, own in inner.groupby("inner", sort=False)]
        left_out = cohort.samples["sample"].isin(validated[tested_inner_fold(outer, len(validated))])
        rows = np.setdiff1d(seen, np.flatnonzero(left_out))
    decision = None if inner.empty else _decision(inner, state)
    return Trained(fits, terms, decision, rows, seen, state.versions, state.input_files)


def _decision(inner: pd.DataFrame, state: RunState) -> Decision:
    labels = pd.Index(state.classes).get_indexer(inner["label"])
    probabilities = inner[probability_columns(state.classes)].to_numpy(float)
    positive = state.classes.index(state.positive) if state.positive else None
    return fit_decision(labels, probabilities, positive, state.study.report.target_sensitivity)


def _study_of(run: Path, state: RunState, names: list[str]) -> Study:
    """With these methods alone, so that no other recipe is opened."""
    methods = {name: Method(recipe_as_it_ran(run, state, name), state.study.methods[name].settings) for name in names}
    sections = state.study.model_dump(mode="json")
    sections.update(methods=methods, baseline=names[0])
    # An ensemble's member had inner fits in any case, and they decide whether its tested models were averages.
    sections["search"]["validate_fixed"] |= any(names[0] in members for members in state.study.ensembles.values())
    return build_study(sections)


def _input_copies(folder: RunFolder, state: RunState, methods: list[str]) -> dict[str, str]:
    """The copies of the weights. Format 1 kept none, so there the originals must do."""
    if not state.folds_hash:
        return {written: copy_input(file, folder.files) for written, file in named_files(state.study).items()}
    copies = checked_copies(folder.path, state.input_files)
    for written in files_read(state.study.methods[name] for name in methods):
        if written in state.input_files and written not in copies:
            copy = folder.path / state.input_files[written]
            raise InputError(f"{copy} is missing, or is not the file that was used. `nestfold run` copies it again.")
    return copies
