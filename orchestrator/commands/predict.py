"""`predict`: raw files through a saved model's own preprocessing and network, with no Ray and no run folder."""

import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from data_prep.audit.findings import audit
from data_prep.audit.fingerprints import seen_before
from data_prep.cohort.export import file_names
from data_prep.cohort.prepare import prepare
from data_prep.cohort.prepared import Cohort
from data_prep.cohort.preprocessing import load_preprocessing
from data_prep.errors import InputError, listing
from data_prep.files import whole_file
from data_prep.manifest.headers import header_key
from data_prep.manifest.naming import label_key
from data_prep.manifest.samples import Manifest, read_manifest
from data_prep.manifest.table import read_table
from orchestrator.evaluation.statistics.decision import apply_decision
from orchestrator.observer import Observer
from orchestrator.report.output import Output
from orchestrator.storage.run_folder import STATE_FILE
from orchestrator.storage.saved_model import SavedModel
from orchestrator.storage.tables import probability_columns

if TYPE_CHECKING:
    from orchestrator.report.output import Report


@dataclass(frozen=True)
class Prediction:
    table: pd.DataFrame
    report: "Report | None"  # where the manifest has labels


def predict(
    folder: Path,
    manifest_file: Path,
    out: Path,
    observer: Observer,
    *,
    recipe: str | None = None,
    gradcam: bool = False,
    columns: dict[str, str] | None = None,
) -> Prediction:
    model = SavedModel.open(folder)
    runnable, weights = model.runnable_recipe(folder, recipe), model.weights(folder)
    if (out / STATE_FILE).exists() or (out / "predictions.csv").resolve() == manifest_file.resolve():
        raise InputError(f"Predicting into {out} would overwrite its predictions.csv. Choose another --out.")
    headers = set(map(header_key, read_table(manifest_file).columns))
    usual = {role: header for role, header in model.columns.items() if header_key(header) in headers}
    with tempfile.TemporaryDirectory() as cache:
        settings = load_preprocessing(
            folder, manifest=manifest_file, cache=Path(cache), columns=usual | (columns or {})
        )
        manifest = read_manifest(settings, for_prediction=True)
        cases = _cases(manifest, model)
        cohort = prepare(manifest, settings, out / "prepared", progress=observer.preparing)
    notes = _vetted(cohort, model, observer)

    from trainables.inference import prediction as inference

    result = inference.predict(
        runnable, model.runnable_settings(folder), len(model.classes), weights, cohort.pixels, gradcam=gradcam
    )
    table = _with_predictions(cases, result.probabilities.astype(float), model)
    Output(out).clear()  # an earlier validation's report is not about these predictions
    with whole_file(out / "predictions.csv") as file:
        table.to_csv(file, index=False)
    if gradcam:
        _draw_gradcam(cohort, result.gradcam, out / "gradcam", observer)
    return Prediction(table, _validation(table, manifest, model, out, notes) if "label" in cases else None)


def _cases(manifest: Manifest, model: SavedModel) -> pd.DataFrame:
    cases = manifest.samples[[role for role in ("sample", "patient", "label", "region") if role in manifest.samples]]
    if "label" not in cases:
        return cases
    known = {label_key(name): name for name in model.classes}
    if strange := [name for name in manifest.classes if label_key(name) not in known]:
        raise InputError(f"The manifest has the labels {strange}, and the model knows only {model.classes}.")
    return cases.assign(label=cases["label"].map(label_key).map(known))


def _vetted(cohort: Cohort, model: SavedModel, observer: Observer) -> list[str]:
    """Refuse what would make a validation false, and return its caveats."""
    seen = seen_before(cohort, model.fingerprints)
    trained = f"The model was trained on {len(seen)} of these samples, or on near copies of them"
    if "label" not in cohort.samples:
        if seen:
            observer.tell(f"{trained}, so their scores prove nothing.")
        return []
    if seen:
        raise InputError(
            f"{trained}, so they cannot validate it:\n{listing(seen)}\n"
            "Remove their rows, or remove the label column to predict without a validation."
        )
    notes = [finding.summary for finding in audit(cohort).findings]
    if "patient" not in cohort.samples:
        notes.append("The manifest names no patients, so each file counts as one, and intervals may be too narrow.")
    return notes


def _with_predictions(cases: pd.DataFrame, probabilities: np.ndarray, model: SavedModel) -> pd.DataFrame:
    table, classes = cases.copy(), np.array(model.classes)
    table[probability_columns(model.classes)] = probabilities
    table["predicted"] = classes[probabilities.argmax(axis=1)]
    if model.decision:
        positive = model.classes.index(model.positive) if model.positive else None
        calibrated, chosen = apply_decision(model.decision, probabilities, positive)
        table[[f"calibrated_{name}" for name in classes]] = calibrated
        if model.positive:
            table["predicted_at_threshold"] = classes[chosen]
    return table


def _validation(table: pd.DataFrame, manifest: Manifest, model: SavedModel, out: Path, notes: list[str]) -> "Report":
    from orchestrator.commands.score import score_external

    probabilities = table[probability_columns(model.classes)]
    scored = manifest.samples.assign(label=table["label"], **probabilities)
    if "patient" not in scored:
        scored["patient"] = pd.factorize(pd.Series([str(source.file) for source in manifest.sources]))[0].astype(str)
    return score_external(
        scored,
        out,
        method=model.method,
        classes=model.classes,
        positive=model.positive,
        decision=model.decision,
        notes=notes,
    )


def _draw_gradcam(cohort: Cohort, maps: np.ndarray | None, folder: Path, observer: Observer) -> None:
    from orchestrator.report.figures.overlays import overlay_image

    if maps is None:
        observer.tell("This network has no layer with spatial extent, so there is no Grad-CAM.")
        return
    for name, pixels, coarse in zip(file_names(cohort.samples["sample"].tolist()), cohort.pixels, maps, strict=True):
        with whole_file(folder / f"{name}.png") as file:
            overlay_image(pixels, coarse).save(file)
