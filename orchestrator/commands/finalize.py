"""`finalize`: the study's search once more over all patients, and the model that it chooses."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np

from data_prep.audit.findings import fingerprints
from data_prep.cohort.prepared import Cohort
from data_prep.cohort.preprocessing import template_is_a_patient
from data_prep.errors import InputError
from orchestrator.commands.report import report_run
from orchestrator.commands.session import Provenance, Session
from orchestrator.evaluation.statistics.decision import fit_decision
from orchestrator.hashing import file_digest
from orchestrator.observer import Observer
from orchestrator.report.pages.model_card import model_card
from orchestrator.search.folds import FoldPlan
from orchestrator.search.halving import Search, plan_search
from orchestrator.storage.recipe_files import recipe_file, with_file
from orchestrator.storage.run_folder import RunFolder
from orchestrator.storage.saved_model import SavedModel, require_empty
from orchestrator.study.methods import unknown
from orchestrator.study.reading import build_study
from orchestrator.study.schema import Study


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
    folder.state()
    require_empty(out)
    with folder.locked():
        state = folder.state()
        if not state["complete"]:
            raise InputError(f"{run} is incomplete, so there is no estimate to quote. Finish it with `nestfold run`.")
        study, cohort = _study_of(state, folder.path, method), Cohort.open(folder.prepared)
        [method] = study.methods
        if template_is_a_patient(cohort) and not share_template:
            raise InputError(
                "The template is one of your patients' own head scans, and a model's folder holds its template: "
                "whoever gets the model gets that scan, face included. Nothing has been written. "
                "Add --share-template if that is acceptable, or run the study with a public template."
            )
        folds = FoldPlan(cohort.samples, study, repeat=0)
        if outer is not None and outer not in folds.outer_folds:
            raise InputError(f"--outer is {outer}, and this run's outer folds are {folds.outer_folds}.")
        plan = plan_search(study, folds, method, 1.0 if outer is None else study.label_fractions[-1], outer)
        session = Session(study, folder, cohort, [plan], observer, Provenance.of(state))
        schedule = session.fit(session.replay(), workers, address)
        session.require_complete(schedule)

        [search] = schedule.searches
        record = schedule.refit_record(search)
        assert record and search.refit
        summary = report_run(folder.path).tables["summary"]
        estimate = summary[(summary["method"] == method) & (summary["fraction"] == study.label_fractions[-1])]
        recipe, settings = str(search.refit.request.recipe), dict(search.refit.request.settings)
        if isinstance(settings.get("weights"), str):
            settings["weights"] = Path(settings["weights"]).name  # the folder is for sharing
        file = recipe_file(recipe)
        model = SavedModel(
            method=method,
            recipe=with_file(recipe, Path(file.name)) if file else recipe,
            recipe_hash=file_digest(file) if file else None,
            settings=settings,
            classes=cohort.classes,
            positive=cohort.positive,
            decision=_decision(search, schedule.maker.labels, schedule.maker.positive),
            columns=state["study"]["data"]["columns"],
            weights_hash=record.weights_hash,
            estimate=estimate.astype(object).where(estimate.notna(), None).to_dict("records"),
            versions=session.provenance.versions,
            fingerprints=fingerprints(_part(cohort, plan.refit.train)),
        )
        card = model_card(model, state, cohort.samples.iloc[plan.refit.train], outer)
        model.save(out, session.store.weights(search.refit.key, record), cohort, file, card)


def _study_of(state: dict[str, Any], run: Path, method: str | None) -> Study:
    """The study as it ran, whatever has become of its file, with one method."""
    methods = state["study"]["methods"]
    if method is None and len(methods) > 1:
        raise InputError(f"Choose a --method: {', '.join(methods)}")
    name = method or next(iter(methods))
    if name not in methods:
        raise InputError(f"--method: {unknown(name, methods, 'method')}")
    written = methods[name]
    if copy := state["recipe_files"].get(name):
        written = {**written, "recipe": with_file(written["recipe"], run / copy)}
    return build_study({**state["study"], "methods": {name: written}, "baseline": name})


def _decision(search: Search, labels: np.ndarray, positive: int | None) -> dict[str, Any] | None:
    if search.winner is None:
        return None
    _, rows, probabilities = zip(*search.inner_predictions(search.winner), strict=True)
    return fit_decision(labels[np.concatenate(rows)], np.concatenate(probabilities), positive)


def _part(cohort: Cohort, rows: np.ndarray) -> Cohort:
    hashes = ("pixel_hashes", "scan_hashes", "signatures")
    part: dict[str, Any] = {name: [getattr(cohort, name)[row] for row in rows] for name in hashes}
    return dataclasses.replace(cohort, **part)
