"""`finalize`: the study's search once more over all patients, and the model that it chooses."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import cast

import pandas as pd

from data_prep.audit.fingerprints import fingerprints
from data_prep.cohort.prepared import Cohort
from data_prep.cohort.preprocessing import template_is_a_patient
from data_prep.errors import InputError
from data_prep.hashing import bytes_digest, file_digest
from orchestrator.commands.opened_model import table_fingerprint
from orchestrator.commands.report import report_tables
from orchestrator.commands.trained_fits import TrainedFit, final_fits, fitted_for, outer_fits, recipe_as_it_ran
from orchestrator.evaluation.expected import expected_scores
from orchestrator.evaluation.inputs.run_results import run_results
from orchestrator.evaluation.inputs.saved_run import SavedRun
from orchestrator.observer import Observer
from orchestrator.report.pages.model_card import model_card
from orchestrator.search.fits import weights_name
from orchestrator.search.run_writer import data_hash
from orchestrator.storage.input_copies import input_copy
from orchestrator.storage.model_weights import network_weights
from orchestrator.storage.records import FitStore
from orchestrator.storage.run_folder import RunFolder
from orchestrator.storage.run_state import RunState
from orchestrator.storage.saved_fit import WEIGHTS_FILE, SavedFit, is_safetensors
from orchestrator.storage.saved_model import Contents, SavedModel, SummaryRow, require_empty
from orchestrator.storage.shareable_settings import without_paths
from orchestrator.study.faults import unknown
from orchestrator.study.methods import Method
from orchestrator.study.recipe_settings import corners_of
from trainables.contract.references import RecipeReference, WeightsSource
from trainables.contract.request import SettingValues
from trainables.recipes import catalogue
from trainables.recipes.user_modules import code_of, library_stamps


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
        recipes = {one: recipe_as_it_ran(folder.path, state, one) for one in fitted_for(state.study, name)}
        reads_scans = any(_reads_scans(Method(own, state.study.methods[one].settings)) for one, own in recipes.items())
        if reads_scans and template_is_a_patient(cohort) and not share_template:
            raise InputError(
                "The template is one of your patients' own head scans, and a model's folder holds its template: "
                "whoever gets the model gets that scan, face included. Nothing has been written. "
                "Add --share-template if that is acceptable, or run the study with a public template."
            )
        tested = None if outer is None else outer_fits(folder.path, state, name, cohort, outer)
        estimate = _estimate(folder.path, name, state.study.label_fractions[-1])  # before training, as it may refuse
        trained = tested or final_fits(folder, state, name, cohort, observer, workers, address)
        packed = [_packed(folder.path, fit, recipes[fit.method], trained.input_files, observer) for fit in trained.fits]
        model = SavedModel(
            method=name,
            fits=[fit for fit, _ in packed],
            terms=trained.terms,
            classes=cohort.classes,
            positive=cohort.positive,
            decision=trained.decision,
            columns={str(role): header for role, header in state.study.data.columns.items()},
            estimate=estimate,
            versions=trained.versions,
            fingerprints=fingerprints(cohort, trained.seen),
        )
        if not reads_scans:
            whole = table_fingerprint(cohort.samples, model.variables, folder.prepared)
            model = replace(model, fingerprints=[whole, *sorted({cohort.scan_hashes[row] for row in trained.seen})])
        card = model_card(model, state, cohort.samples.iloc[trained.rows], outer)
        model.save(out, [contents for _, contents in packed], cohort, card)


def _is_linear(recipe: RecipeReference, settings: SettingValues) -> bool:
    """A user's network is not opened for this, so saving a tested one runs none of its code."""
    return "strength" in settings and catalogue.is_linear(recipe)


def _reads_scans(method: Method) -> bool:
    return not _is_linear(method.recipe, method.settings) or any(
        catalogue.linear_settings(method.recipe, one).encoder_settings() is not None for one in corners_of(method)
    )


def _packed(
    run: Path, fit: TrainedFit, recipe: RecipeReference, input_files: Mapping[str, str], observer: Observer
) -> tuple[SavedFit, Contents]:
    """A fit as model.json describes it, and the files that go with it."""
    linear = catalogue.linear_settings(recipe, fit.settings) if _is_linear(recipe, fit.settings) else None
    weights = FitStore(run).weights(fit.key) if linear else network_weights(run, fit.key)
    copies = {written: run / copy for written, copy in input_files.items()}
    settings, inputs = without_paths(fit.settings, copies, observer.tell, headers=["columns"] if linear else [])
    code = code_of(recipe.file) if recipe.file else None
    contents: dict[str, bytes | Path] = {module.name: module.file for module in code.modules} if code else {}
    contents |= {place: file for place, file in inputs.items() if file}
    contents[WEIGHTS_FILE] = weights
    saved = SavedFit(
        method=fit.method,
        recipe=recipe.at(Path(recipe.file.name)) if recipe.file else recipe,
        recipe_hash=file_digest(recipe.file) if recipe.file else None,
        settings=settings,
        weights_hash=bytes_digest(weights),
        recipe_modules={one.name: bytes_digest(one.source) for one in code.modules[1:]} if code else None,
        recipe_libraries=library_stamps(code) if code else {},
        setting_files=list(inputs),
        models=fit.models,
    )
    if linear is None:
        return saved, contents
    saved = replace(saved, linear=True, variables=list(linear.columns))
    if linear.encoder_settings() is None:
        return replace(saved, reads_scans=False), contents
    if (source := linear.weights_source()).is_random:
        return saved, contents
    contents[saved.encoder_file] = encoder = _encoder_weights(run, source, input_files, as_they_are=bool(recipe.file))
    return replace(saved, encoder_hash=bytes_digest(encoder)), contents


def _encoder_weights(run: Path, source: WeightsSource, input_files: Mapping[str, str], *, as_they_are: bool) -> bytes:
    name = input_files.get(weights_name(source), "inputs")
    if (copy := input_copy(run, name)) is None:
        raise InputError(f"{run / name} is missing, or is not the file that was used. `nestfold run` copies it again.")
    if as_they_are or is_safetensors(copy):
        return copy.read_bytes()
    from trainables.networks.stored_weights import as_safetensors

    return as_safetensors(copy)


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


def _estimate(run: Path, method: str, fraction: float) -> list[SummaryRow]:
    summary = report_tables(run)["summary"]
    rows = pd.DataFrame(expected_scores(run_results(SavedRun(run)), method, fraction))
    rows = rows.merge(summary[["method", "fraction", "metric", "pooled"]], how="left")
    return cast(list[SummaryRow], rows.astype(object).where(rows.notna(), None).to_dict("records"))
