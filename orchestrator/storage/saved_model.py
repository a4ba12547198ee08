"""A saved model: one folder that `predict` needs nothing else beside."""

import shutil
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import TypedDict

from data_prep.cohort.prepared import Cohort
from data_prep.cohort.preprocessing import save_preprocessing
from data_prep.errors import InputError
from data_prep.files import SCRATCH_NAME
from data_prep.hashing import bytes_digest, file_digest
from data_prep.owned_folder import OwnedFolder
from orchestrator.storage.decision import Decision
from orchestrator.storage.versioned_json import read_versioned, write_versioned
from orchestrator.study.named_files import with_texts
from trainables.contract.references import RecipeReference
from trainables.contract.request import SettingValues
from trainables.recipes.user_modules import UNVERSIONED, code_of, library_stamps

FORMAT_VERSION = 2
INDEX_FILE = "model.json"
WEIGHTS_FILE = "weights.safetensors"
CARD_FILE = "model_card.md"


class SummaryRow(TypedDict):
    """A row of tables/summary.csv. Its other columns are kept too. Format 1 lacks the last three."""

    metric: str
    mean: float | None
    ci_low: float | None
    ci_high: float | None
    estimate: float | None
    model_low: float | None  # the range for this one model
    model_high: float | None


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
    recipe_modules: dict[str, str] | None = None  # the hash of each one that the recipe imports; format 1 kept none
    recipe_libraries: dict[str, str] = field(default_factory=dict)  # see `library_stamps`
    setting_files: list[str] = field(default_factory=list)  # the names in the folder that stand in for settings' paths

    @classmethod
    def open(cls, folder: Path) -> "SavedModel":
        _, saved = read_versioned(folder / INDEX_FILE, "saved model", FORMAT_VERSION)
        try:
            saved["recipe"] = RecipeReference.parse(saved["recipe"])
            saved["decision"] = saved["decision"] and Decision.from_stored(saved["decision"])
            return cls(**saved)
        except KeyError as error:
            raise InputError(f"{folder / INDEX_FILE} is damaged: it lacks {error}") from None
        except (TypeError, AttributeError) as error:
            raise InputError(f"{folder / INDEX_FILE} is damaged: {error}") from None

    def save(self, folder: Path, weights: bytes, cohort: Cohort, copies: Mapping[str, Path], card: str) -> None:
        """`copies` are the recipe's and the settings' files. The index goes in last, to mark a whole folder."""
        files = OwnedFolder.for_new_files(folder)
        files.drop_half_written()
        with files.staging() as staging:
            (staging / WEIGHTS_FILE).write_bytes(weights)
            save_preprocessing(cohort, staging)
            for name, file in copies.items():
                (staging / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(file, staging / name)
            (staging / CARD_FILE).write_text(card, encoding="utf-8")
            index = {own.name: getattr(self, own.name) for own in fields(self)}
            index |= {"recipe": str(self.recipe), "decision": self.decision and self.decision.stored()}
            write_versioned(OwnedFolder.for_new_files(staging), INDEX_FILE, FORMAT_VERSION, index)
            files.move_in(staging, last=INDEX_FILE)

    def runnable_settings(self, folder: Path) -> SettingValues:
        """With the files that they name where they now lie."""
        places = {name: str(folder.resolve() / name) for name in self.setting_files}
        return dict(with_texts(self.settings, lambda text: places.get(text, text)))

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
        code = code_of(file)
        found = {module.name: bytes_digest(module.source) for module in code.modules[1:]}
        if self.recipe_modules is not None and (odd := sorted(dict(found.items() ^ self.recipe_modules.items()))):
            raise InputError(
                f"The modules that {file} imports differ from those that trained this model: {', '.join(odd)}. "
                f"The model's folder has them, so give --recipe {folder / own.name}"
            )
        stamps = library_stamps(code)
        for name, stamp in self.recipe_libraries.items():
            if stamp.startswith(UNVERSIONED) and stamps.get(name, "").startswith(UNVERSIONED) and stamps[name] != stamp:
                raise InputError(f"The recipe imports {name}, which has been edited since it trained this model.")
        return self.recipe.at(file)


def require_empty(folder: Path) -> None:
    if folder.is_dir() and not all(SCRATCH_NAME.fullmatch(entry.name) for entry in folder.iterdir()):
        raise InputError(f"{folder} is not empty, and a model is never written over anything. Choose another --out.")
    OwnedFolder.for_new_files(folder).claim()
