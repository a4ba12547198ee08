"""The preprocessing that travels with a saved model."""

import json
import shutil
from pathlib import Path

from pydantic import ValidationError

from data_prep.cohort.cache import PREPARATION_VERSION
from data_prep.cohort.prepared import INDEX_FILE, TEMPLATE_FILE, Cohort
from data_prep.errors import InputError
from data_prep.files import whole_file
from data_prep.settings import DataSettings, Preprocessing

PREPROCESSING_FILE = "preprocessing.json"


def save_preprocessing(cohort: Cohort, folder: Path) -> None:
    """Regions are saved as boxes, so a region image is not needed again."""
    if cohort.preprocessing is None:
        raise InputError(f"{cohort.folder / INDEX_FILE} is damaged: it does not say how its pixels were prepared.")
    if cohort.template_hash:
        with whole_file(folder / TEMPLATE_FILE) as scratch:
            shutil.copyfile(cohort.folder / TEMPLATE_FILE, scratch)
    saved = {"version": PREPARATION_VERSION, **cohort.preprocessing.to_json()}
    with whole_file(folder / PREPROCESSING_FILE) as scratch:
        scratch.write_text(json.dumps(saved, indent=1), "utf-8")


def load_preprocessing(
    folder: Path, *, manifest: Path, cache: Path, columns: dict[str, str] | None = None
) -> DataSettings:
    """The settings that prepare another manifest's files exactly as the model's training files were."""
    try:
        saved = json.loads((folder / PREPROCESSING_FILE).read_bytes())
        version = saved.pop("version")
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise InputError(f"{folder / PREPROCESSING_FILE} is missing or damaged ({error}).") from error
    if version not in range(1, PREPARATION_VERSION + 1):
        raise InputError(
            f"{folder} was trained on version {version} of the preprocessing, and this nestfold has version "
            f"{PREPARATION_VERSION}. Use the release that saved the model."
        )
    template = folder / TEMPLATE_FILE if saved.get("regions") else None
    own = {"manifest": manifest, "cache": cache, "columns": columns or {}, "template": template}
    try:
        return DataSettings.model_validate(Preprocessing.model_validate(saved).to_json() | own)
    except ValidationError as error:
        faults = "; ".join(f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors())
        raise InputError(f"The preprocessing of {folder} cannot be set up: {faults}") from error


def template_is_a_patient(cohort: Cohort) -> bool:
    """Whether the template's voxels are those of one of the cohort's scans."""
    return cohort.template_hash in cohort.scan_hashes
