"""A saved model: one folder that `predict` needs nothing else beside."""

import hashlib
import json
import shutil
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from data_prep.cohort.prepared import Cohort
from data_prep.cohort.preprocessing import save_preprocessing
from data_prep.errors import InputError
from orchestrator.hashing import file_digest
from orchestrator.storage.recipe_files import recipe_file, with_file
from orchestrator.storage.run_folder import read_versioned

FORMAT_VERSION = 1
WEIGHTS_FILE = "weights.safetensors"


@dataclass(frozen=True)
class SavedModel:
    method: str
    recipe: str  # a built-in name, or "file.py:Name" of the copy in the folder
    recipe_hash: str | None
    settings: dict[str, Any]
    classes: list[str]
    positive: str | None
    decision: dict[str, Any] | None  # calibration and threshold, from inner predictions
    columns: dict[str, str]  # the training manifest's headers, by role
    weights_hash: str
    estimate: list[dict[str, Any]]  # the nested study's summary rows for this method
    versions: dict[str, str]
    fingerprints: list[str]  # of the scans that it was trained on

    @classmethod
    def open(cls, folder: Path) -> "SavedModel":
        saved = read_versioned(folder / "model.json", "saved model", FORMAT_VERSION)
        try:
            return cls(**{key: value for key, value in saved.items() if key != "format_version"})
        except TypeError as error:
            raise InputError(f"{folder / 'model.json'} is damaged: {error}") from None

    def save(self, folder: Path, weights: bytes, cohort: Cohort, recipe: Path | None, card: str) -> None:
        """The index goes in last, so a folder that has one is whole."""
        folder.mkdir(parents=True, exist_ok=True)
        try:
            (folder / WEIGHTS_FILE).write_bytes(weights)
            save_preprocessing(cohort, folder)
            if recipe:
                shutil.copyfile(recipe, folder / recipe.name)
            (folder / "model_card.md").write_text(card, encoding="utf-8")
            index = json.dumps({"format_version": FORMAT_VERSION, **asdict(self)}, indent=1, ensure_ascii=False)
            (folder / "model.json").write_text(index, encoding="utf-8")
        except BaseException:
            shutil.rmtree(folder, ignore_errors=True)  # it was empty, and half a model would block the next try
            raise

    def weights(self, folder: Path) -> bytes:
        file = folder / WEIGHTS_FILE
        content = file.read_bytes() if file.is_file() else b""
        if hashlib.sha256(content).hexdigest() != self.weights_hash:
            raise InputError(f"{file} is missing or damaged. Copy the model's folder again.")
        return content

    def runnable_recipe(self, folder: Path, named: str | None) -> str:
        """A model's own code runs only from a file that the user names."""
        own = recipe_file(self.recipe)
        if own is None:
            return self.recipe
        if named is None:
            raise InputError(
                f"This model needs its own recipe, and nestfold runs no code that you did not name. "
                f"If you trust it, add --recipe {folder / own.name}"
            )
        file = (recipe_file(named) or Path(named)).resolve()
        if not file.is_file():
            raise InputError(f"--recipe: there is no file {file}.")
        if file_digest(file) != self.recipe_hash:
            raise InputError(f"{file} differs from the recipe that trained this model, {folder / own.name}.")
        return with_file(self.recipe, file)


def require_empty(folder: Path) -> None:
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise InputError(f"{folder} is not empty, and a model is never written over anything. Choose another --out.")
