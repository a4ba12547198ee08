"""`predict`: raw files through a saved model's own preprocessing and weights, with no Ray and no run folder."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from filelock import FileLock

from data_prep.audit.findings import audit
from data_prep.audit.fingerprints import scan_hash, seen_before
from data_prep.cohort.export import file_names
from data_prep.cohort.prepare import claim_cohort_folder, input_files, prepare, put_in_place
from data_prep.cohort.prepared import Cohort
from data_prep.cohort.preprocessing import load_preprocessing
from data_prep.errors import InputError, listing
from data_prep.files import make_folder
from data_prep.manifest.bare_scans import as_manifest
from data_prep.manifest.headers import header_key
from data_prep.manifest.naming import label_key
from data_prep.manifest.samples import Manifest, read_manifest
from data_prep.manifest.table import read_table
from data_prep.manifest.without_scans import read_without_scans
from data_prep.owned_folder import WORKING_FOLDER, OwnedFolder
from data_prep.sampling.wording import mark_caveat
from data_prep.settings import DataSettings
from orchestrator.commands.opened_model import OpenedModel, Predicted, table_fingerprint
from orchestrator.commands.score import asked_for, score_external
from orchestrator.evaluation.inputs.readers_file import read_answers
from orchestrator.evaluation.inputs.subgroup_columns import check_subgroups
from orchestrator.evaluation.probabilities import choose
from orchestrator.evaluation.statistics.decision import apply_decision
from orchestrator.observer import Observer
from orchestrator.report.output import Output, Report
from orchestrator.storage.run_folder import STATE_FILE
from orchestrator.storage.saved_model import SavedModel
from orchestrator.storage.tables import probability_columns
from orchestrator.study.report_settings import ReportSettings

TABLE_FILE = "predictions.csv"
HEAT_MAPS = "gradcam"
PREPARED = "prepared"
NO_PATIENTS = "The manifest names no patients, so each file counts as one, and intervals may be too narrow."
NO_SCANS = "Not every row names a scan, so nothing could check that these patients did not train the model."


@dataclass(frozen=True)
class Prediction:
    table: pd.DataFrame
    report: Report | None  # where the manifest has labels


def predict(
    folder: Path,
    source: Path,
    out: Path,
    observer: Observer,
    *,
    recipes: Sequence[str] = (),
    gradcam: bool = False,
    columns: dict[str, str] | None = None,
    subgroups: Sequence[str] = (),
    readers: Path | None = None,
    prevalence: float | None = None,
) -> Prediction:
    """`source` is a manifest, a scan, or a folder of scans."""
    opened, asked = OpenedModel(folder, recipes), asked_for(subgroups, prevalence)
    model = opened.saved
    ours = [folder, out / HEAT_MAPS, out / PREPARED, out / "figures"]
    with as_manifest(source, skipping=ours) as manifest_file:
        headers = set(map(header_key, read_table(manifest_file).columns))
        usual = {role: header for role, header in model.columns.items() if header_key(header) in headers}
        cache = out / WORKING_FOLDER / "cache"
        settings = load_preprocessing(folder, manifest=manifest_file, cache=cache, columns=usual | (columns or {}))
        if manifest_file != source and (needs := _needs_beyond_a_scan(model, settings)):
            raise InputError(f"This model needs {needs} for each case, so give a manifest in place of {source}.")
        manifest = read_manifest(settings, for_prediction=True) if model.reads_scans else read_without_scans(settings)
        cases, cells = _cases(manifest, model), opened.cells(manifest.samples, source)
        answers = _answers(manifest, model, asked, readers)
        maps = [f"{HEAT_MAPS}/{name}.png" for name in file_names(cases["sample"].tolist())] if gradcam else []
        inputs = [*input_files(manifest, settings), *filter(None, [readers])]
        with _claimed(out, inputs, maps, validates="label" in cases) as files:
            apart = (out / TABLE_FILE).exists()
            cohort = None
            if model.reads_scans:
                cohort = prepare(manifest, settings, out / PREPARED, progress=observer.preparing, apart=apart)
            notes, units = _vetted(cohort, model, observer) if cohort else _vetted_table(manifest, model, source)
            result = opened.predict(cohort.pixels if cohort else None, cells, gradcam=gradcam)
            table = _with_predictions(cases, result.probabilities, model)
            _clear(files)
            cohort = put_in_place(cohort, out / PREPARED) if cohort else None
            if not cohort:
                _clear_samples(out / PREPARED, inputs)
            with files.file(TABLE_FILE) as file:
                table.to_csv(file, index=False)
            if gradcam:
                _draw_gradcam(cohort, result, model, maps, files, observer)
            if "label" not in cases:
                return Prediction(table, None)
            report = score_external(
                _scored_rows(table, manifest, model, units),
                out,
                method=model.method,
                classes=model.classes,
                positive=model.positive,
                decision=model.decision,
                notes=notes,
                settings=asked,
                answers=answers,
            )
            return Prediction(table, report)


def _needs_beyond_a_scan(model: SavedModel, settings: DataSettings) -> str:
    needs = {
        f"the channels {', '.join(settings.channels)}": model.reads_scans and settings.channels,
        f"a {settings.crop}": model.reads_scans and settings.crop,
        f"the columns {', '.join(model.variables)}": model.variables,
    }
    return " and ".join(words for words, needed in needs.items() if needed)


@contextmanager
def _claimed(out: Path, inputs: list[Path], maps: list[str], *, validates: bool) -> Iterator[OwnedFolder]:
    """Refuses before anything is written. The scans' cache lies in the folder, so a kill leaves none elsewhere."""
    if (out / STATE_FILE).exists():
        raise InputError(f"{out} is a run folder, and its {TABLE_FILE} would be replaced. Choose another --out.")
    files = OwnedFolder(out, inputs=inputs)
    files.claim([TABLE_FILE, *maps])
    claim_cohort_folder(out / PREPARED, inputs)
    if (report := Output(out, inputs=inputs)).names or validates:
        report.claim(alone=validates)
    lock = files.lock_file(f"{WORKING_FOLDER}/lock")
    make_folder(out, private=True, unversioned=True)
    make_folder(lock.parent, private=True)
    with FileLock(lock):
        try:
            yield files
        finally:
            shutil.rmtree(lock.parent / "cache", ignore_errors=True)


def _clear(files: OwnedFolder) -> None:
    """An earlier report and earlier heat maps are not about these predictions."""
    Output(files.root).clear()
    for name in files.written():
        if name.startswith(f"{HEAT_MAPS}/"):
            files.remove(name)


def _clear_samples(folder: Path, inputs: list[Path]) -> None:
    """Nor are the samples that another model was given."""
    files = claim_cohort_folder(folder, inputs)
    for name in files.written():
        files.remove(name)


def _answers(manifest: Manifest, model: SavedModel, asked: ReportSettings, readers: Path | None) -> pd.DataFrame | None:
    """Check what is asked of a validation, before any scan is read."""
    if "label" not in manifest.samples and (asked.subgroups or asked.prevalence or readers):
        raise InputError("--subgroup, --readers and --prevalence are for a validation: give a manifest with labels.")
    check_subgroups(asked.subgroups, list(manifest.samples.columns))
    return read_answers(readers, manifest.samples, model.classes) if readers else None


def _cases(manifest: Manifest, model: SavedModel) -> pd.DataFrame:
    cases = manifest.samples[[role for role in ("sample", "patient", "label", "region") if role in manifest.samples]]
    if "label" not in cases:
        return cases
    known = {label_key(name): name for name in model.classes}
    if strange := [name for name in manifest.classes if label_key(name) not in known]:
        raise InputError(f"The manifest has the labels {strange}, and the model knows only {model.classes}.")
    return cases.assign(label=cases["label"].map(label_key).map(known))


def _vetted(cohort: Cohort, model: SavedModel, observer: Observer) -> tuple[list[str], list[str]]:
    """Refuse what would make a validation false. Return its caveats, and the units that it resamples."""
    seen = seen_before(cohort, model.fingerprints)
    if "label" not in cohort.samples:
        if seen:
            observer.tell(f"{_trained_on(seen)}, so their scores prove nothing.")
        return [], []
    _refuse_validation_on(seen)
    found = audit(cohort if "patient" in cohort.samples else _by_file(cohort))
    notes = [finding.summary for finding in found.findings]
    if "patient" not in cohort.samples:
        notes.append(NO_PATIENTS)
    if cohort.preprocessing and (caveat := mark_caveat(cohort.preprocessing)):
        notes.append(caveat)
    return notes, found.units


def _vetted_table(manifest: Manifest, model: SavedModel, source: Path) -> tuple[list[str], list[str]]:
    """The same for a model of columns alone, which knows only the whole table, and the scans that rows name."""
    samples = manifest.samples
    if "label" not in samples:
        return [], []
    if table_fingerprint(samples, model.variables, source) in model.fingerprints:
        raise InputError(
            f"{source} holds the study's own rows. The model was trained on them, so they cannot validate it. "
            "Give other patients, or remove the label column to predict without a validation."
        )
    known, hashes = set(model.fingerprints), {file: scan_hash(file) for file in {one.file for one in manifest.sources}}
    _refuse_validation_on(samples["sample"][[hashes[one.file] in known for one in manifest.sources]].tolist())
    notes = [NO_SCANS] * (None in hashes.values())
    if "patient" in samples:
        return notes, samples["patient"].tolist()
    return [*notes, NO_PATIENTS], _numbered_by_file(manifest).tolist()


def _trained_on(seen: list[str]) -> str:
    return f"The model was trained on {len(seen)} of these samples, or on near copies of them"


def _refuse_validation_on(seen: list[str]) -> None:
    if seen:
        raise InputError(
            f"{_trained_on(seen)}, so they cannot validate it:\n{listing(seen)}\n"
            "Remove their rows, or remove the label column to predict without a validation."
        )


def _numbered_by_file(manifest: Manifest) -> np.ndarray:
    return np.asarray(pd.factorize(pd.Series([str(source.file) for source in manifest.sources]))[0].astype(str))


def _by_file(cohort: Cohort) -> Cohort:
    """The regions or crops of one scan are one patient's."""
    return replace(
        cohort, samples=cohort.samples.assign(patient=pd.factorize(pd.Series(cohort.scan_hashes))[0].astype(str))
    )


def _with_predictions(cases: pd.DataFrame, probabilities: np.ndarray, model: SavedModel) -> pd.DataFrame:
    table, classes = cases.copy(), np.array(model.classes)
    table[probability_columns(model.classes)] = probabilities
    positive = model.classes.index(model.positive) if model.positive else None
    table["predicted"] = classes[choose(probabilities, positive)]
    if model.decision:
        calibrated, chosen = apply_decision(model.decision, probabilities, positive)
        table[[f"calibrated_{name}" for name in classes]] = calibrated
        if model.positive:
            table["predicted_at_threshold"] = classes[chosen]
    return table


def _scored_rows(table: pd.DataFrame, manifest: Manifest, model: SavedModel, units: list[str]) -> pd.DataFrame:
    rows = manifest.samples.assign(label=table["label"], unit=units, **table[probability_columns(model.classes)])
    if "patient" not in rows:
        rows["patient"] = _numbered_by_file(manifest)
    return rows


def _draw_gradcam(
    cohort: Cohort | None,
    result: Predicted,
    model: SavedModel,
    names: list[str],
    files: OwnedFolder,
    observer: Observer,
) -> None:
    from orchestrator.report.figures.overlays import overlay_image

    if cohort is None or result.maps is None:
        why = "has no layer with spatial extent" if cohort else "reads no scans"
        observer.tell(f"This model {why}, so there is no Grad-CAM.")
        return
    if model.terms:
        observer.tell(
            f"The heat maps are those of {result.mapped_by}, the ensemble's heaviest member that has any. "
            "They explain the class that this member predicted."
        )
    for row, (name, coarse) in enumerate(zip(names, result.maps, strict=True)):
        with files.file(name) as file:
            overlay_image(cohort, row, coarse).save(file)
