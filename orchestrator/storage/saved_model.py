"""A saved model: one folder that `predict` needs nothing else beside."""

import shutil
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TypedDict

from data_prep.cohort.prepared import Cohort
from data_prep.cohort.preprocessing import save_preprocessing
from data_prep.errors import InputError
from data_prep.hashing import bytes_digest, file_digest
from orchestrator.storage.decision import Decision
from orchestrator.storage.versioned_json import read_versioned, write_versioned
from trainables.contract.references import RecipeReference
from trainables.contract.request import SettingValues

FORMAT_VERSION = 1
INDEX_FILE = "model.json"
WEIGHTS_FILE = "weights.safetensors"
CARD_FILE = "model_card.md"


class SummaryRow(TypedDict):
    """A row of tables/summary.csv. Its other columns are kept too."""

    metric: str
    mean: float | None
    ci_low: float | None
    ci_high: float | None


@dataclass(frozen=True)
class SavedModel:
    """What model.json holds."""

    method: str
    recipe: RecipeReference  # a user's file is the copy in the folder
    recipe_hash: str | None
    settings: SettingValues
    classes: list[str]
    positive: str | None
    decision: Decision | None  # calibration and threshold, from inner predictions
    columns: dict[str, str]  # the training manifest's headers, by role
    weights_hash: str
    estimate: list[SummaryRow]  # the nested study's summary rows for this method
    versions: dict[str, str]
    fingerprints: list[str]  # of the scans that it was trained on

    @classmethod
    def open(cls, folder: Path) -> "SavedModel":
        saved = read_versioned(folder / INDEX_FILE, "saved model", FORMAT_VERSION)
        try:
            saved["recipe"] = RecipeReference.parse(saved["recipe"])
            saved["decision"] = saved["decision"] and Decision.from_stored(saved["decision"])
            return cls(**saved)
        except KeyError as error:
            raise InputError(f"{folder / INDEX_FILE} is damaged: it lacks {error}") from None
        except (TypeError, AttributeError) as error:
            raise InputError(f"{folder / INDEX_FILE} is damaged: {error}") from None

    def save(self, folder: Path, weights: bytes, cohort: Cohort, recipe: Path | None, card: str) -> None:
        """The index goes in last, so a folder that has one is whole."""
        folder.mkdir(parents=True, exist_ok=True)
        try:
            (folder / WEIGHTS_FILE).write_bytes(weights)
            save_preprocessing(cohort, folder)
            if recipe:
                shutil.copyfile(recipe, folder / recipe.name)
            (folder / CARD_FILE).write_text(card, encoding="utf-8")
            index = {field.name: getattr(self, field.name) for field in fields(self)}
            index |= {"recipe": str(self.recipe), "decision": self.decision and self.decision.stored()}
            write_versioned(folder / INDEX_FILE, FORMAT_VERSION, index)
        except BaseException:
            shutil.rmtree(folder, ignore_errors=True)  # it was empty, and half a model would block the next try
            raise

    def weights(self, folder: Path) -> bytes:
        file = folder / WEIGHTS_FILE
        content = file.read_bytes() if file.is_file() else b""
        if bytes_digest(content) != self.weights_hash:
            raise InputError(f"{file} is missing or damaged. Copy the model's folder again.")
        return content

    def runnable_recipe(self, folder: Path, named: str | None) -> RecipeReference:
        """A model's own code runs only from a file that the user names."""
        own = self.recipe.file
        if own is None:
            return self.recipe
        if named is None:
            raise InputError(
                f"This model needs its own recipe, and nestfold runs no code that you did not name. "
                f"If you trust it, add --recipe {folder / own.name}"
            )
        file = (RecipeReference.parse(named).file or Path(named)).resolve()
        if not file.is_file():
            raise InputError(f"--recipe: there is no file {file}.")
        if file_digest(file) != self.recipe_hash:
            raise InputError(f"{file} differs from the recipe that trained this model, {folder / own.name}.")
        return self.recipe.at(file)


def require_empty(folder: Path) -> None:
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise InputError(f"{folder} is not empty, and a model is never written over anything. Choose another --out.")
