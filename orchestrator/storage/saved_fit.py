"""One trained method's part of a saved model: its recipe, settings and weights."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from data_prep.errors import InputError
from data_prep.hashing import bytes_digest, file_digest
from orchestrator.study.named_files import with_texts
from trainables.contract.references import RecipeReference, WeightsFile
from trainables.contract.request import SettingValues
from trainables.recipes.user_modules import UNVERSIONED, code_of, library_stamps

WEIGHTS_FILE = "weights.safetensors"
ENCODER_FILE = "encoder.safetensors"
OWN_ENCODER_FILE = "encoder.weights"  # a user's recipe may read any format


@dataclass(frozen=True)
class SavedFit:
    """The defaults are format 1's. Each `folder` below is the one that holds this fit's files."""

    method: str
    recipe: RecipeReference  # a user's file is the copy in the folder
    recipe_hash: str | None
    settings: SettingValues
    weights_hash: str
    recipe_modules: dict[str, str] | None = None  # the hash of each one that the recipe imports; format 1 kept none
    recipe_libraries: dict[str, str] = field(default_factory=dict)  # see `library_stamps`
    setting_files: list[str] = field(default_factory=list)  # the names in the folder that stand in for settings' paths
    models: int = 1  # how many inner folds' networks it averages
    linear: bool = False  # its weights are a linear head's
    encoder_hash: str | None = None  # of the pretrained weights under that head
    variables: list[str] = field(default_factory=list)  # the manifest's columns that the head reads
    reads_scans: bool = True

    @property
    def encoder_file(self) -> str:
        return OWN_ENCODER_FILE if self.recipe.file else ENCODER_FILE

    def runnable_settings(self, folder: Path) -> SettingValues:
        """With the files that they name where they now lie."""
        places = {name: str(folder.resolve() / name) for name in self.setting_files}
        return dict(with_texts(self.settings, lambda text: places.get(text, text)))

    def weights(self, folder: Path) -> bytes:
        file = folder / WEIGHTS_FILE
        content = file.read_bytes() if file.is_file() else b""
        if bytes_digest(content) != self.weights_hash:
            raise _damaged(file)
        return content

    def encoder(self, folder: Path) -> WeightsFile | None:
        if self.encoder_hash is None:
            return None
        file = (folder / self.encoder_file).resolve()
        if not file.is_file() or (found := WeightsFile.read(file)).digest != self.encoder_hash:
            raise _damaged(file)
        if self.recipe.file is None and not is_safetensors(file):  # nothing from a model's folder is unpickled
            raise _damaged(file)
        return found

    def runnable_recipe(self, folder: Path, named: Sequence[Path]) -> RecipeReference:
        """A model's own code runs only from a file that the user names."""
        own = self.recipe.file
        if own is None:
            return self.recipe
        same = [file for file in named if file_digest(file) == self.recipe_hash]
        if not same:
            given = " and ".join(map(str, named))
            raise InputError(f"{given} differs from the recipe that trained this model, {folder / own.name}.")
        faults = {file: self._fault_of(file, folder / own.name) for file in same}
        if file := next((file for file, fault in faults.items() if not fault), None):
            return self.recipe.at(file)
        raise InputError(faults[same[0]])

    def _fault_of(self, file: Path, copy: Path) -> str:
        code = code_of(file)
        found = {module.name: bytes_digest(module.source) for module in code.modules[1:]}
        if self.recipe_modules is not None and (odd := sorted(dict(found.items() ^ self.recipe_modules.items()))):
            return (
                f"The modules that {file} imports differ from those that trained this model: {', '.join(odd)}. "
                f"The model's folder has them, so give --recipe {copy}"
            )
        stamps = library_stamps(code)
        for name, stamp in self.recipe_libraries.items():
            if stamp.startswith(UNVERSIONED) and stamps.get(name, "").startswith(UNVERSIONED) and stamps[name] != stamp:
                return f"The recipe imports {name}, which has been edited since it trained this model."
        return ""


def is_safetensors(file: Path) -> bool:
    with file.open("rb") as content:
        return content.read(9)[8:] == b"{"


def _damaged(file: Path) -> InputError:
    return InputError(f"{file} is missing or damaged. Copy the model's folder again.")
