"""A saved model: one folder that `predict` needs nothing else beside."""

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import Any, TypedDict

from data_prep.cohort.prepared import Cohort
from data_prep.cohort.preprocessing import save_preprocessing
from data_prep.errors import InputError
from data_prep.files import SCRATCH_NAME
from data_prep.hashing import file_digest
from data_prep.owned_folder import OwnedFolder
from orchestrator.storage.blend import Term
from orchestrator.storage.decision import Decision
from orchestrator.storage.saved_fit import SavedFit
from orchestrator.storage.versioned_json import read_versioned, write_versioned
from trainables.contract.references import RecipeReference

FORMAT_VERSION = 2
INDEX_FILE = "model.json"
CARD_FILE = "model_card.md"

Contents = Mapping[str, bytes | Path]  # one fit's files by name: each one's bytes, or the file to copy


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
    """What model.json holds. A lone fit's fields stand beside the others there, and an ensemble's under `members`."""

    method: str
    fits: list[SavedFit]
    classes: list[str]
    positive: str | None
    decision: Decision | None  # calibration and threshold, from inner predictions
    columns: dict[str, str]  # the training manifest's headers, by role
    estimate: list[SummaryRow]  # the nested study's summary rows for this method
    versions: dict[str, str]
    fingerprints: list[str]  # of the scans that it was trained on and, if it reads none, of the study's table
    terms: list[Term] = field(default_factory=list)  # an ensemble's, one for each fit

    @classmethod
    def open(cls, folder: Path) -> "SavedModel":
        _, saved = read_versioned(folder / INDEX_FILE, "saved model", FORMAT_VERSION)
        try:
            members = saved.pop("members", [])
            terms = [Term(**member.pop("term")) for member in members]
            of_fit = {own.name: saved.pop(own.name) for own in fields(SavedFit) if own.name in saved}
            fits = [SavedFit(**one | {"recipe": RecipeReference.parse(one["recipe"])}) for one in members or [of_fit]]
            saved["decision"] = saved["decision"] and Decision.from_stored(saved["decision"])
            return cls(of_fit["method"], fits, terms=terms, **saved)
        except KeyError as error:
            raise InputError(f"{folder / INDEX_FILE} is damaged: it lacks {error}") from None
        except (TypeError, AttributeError) as error:
            raise InputError(f"{folder / INDEX_FILE} is damaged: {error}") from None

    @property
    def reads_scans(self) -> bool:
        return any(fit.reads_scans for fit in self.fits)

    @property
    def variables(self) -> list[str]:
        return list(dict.fromkeys(name for fit in self.fits for name in fit.variables))

    def places(self, folder: Path) -> list[Path]:
        """The folder of each fit's files."""
        return [folder / "members" / str(number) for number, _ in enumerate(self.terms, 1)] or [folder]

    def save(self, folder: Path, contents: Sequence[Contents], cohort: Cohort, card: str) -> None:
        """The index goes in last, to mark a whole folder."""
        files = OwnedFolder.for_new_files(folder)
        files.drop_half_written()
        with files.staging() as staging:
            save_preprocessing(cohort if self.reads_scans else replace(cohort, template_hash=None), staging)
            for place, own in zip(self.places(staging), contents, strict=True):
                for name, content in own.items():
                    (place / name).parent.mkdir(parents=True, exist_ok=True)
                    if isinstance(content, Path):
                        shutil.copyfile(content, place / name)
                    else:
                        (place / name).write_bytes(content)
            (staging / CARD_FILE).write_text(card, encoding="utf-8")
            write_versioned(OwnedFolder.for_new_files(staging), INDEX_FILE, FORMAT_VERSION, self._index())
            files.move_in(staging, last=INDEX_FILE)

    def runnable_recipes(self, folder: Path, named: Sequence[str]) -> list[RecipeReference]:
        """One for each fit. None is given until every user's recipe among them has been named."""
        placed = list(zip(self.fits, self.places(folder), strict=True))
        own = {fit.recipe_hash: place / fit.recipe.file.name for fit, place in placed if fit.recipe.file}
        files = [(RecipeReference.parse(one).file or Path(one)).resolve() for one in named] if own else []
        for file in files:
            if not file.is_file():
                raise InputError(f"--recipe: there is no file {file}.")
        given = set(map(file_digest, files))
        if given < set(own):
            wanted = " ".join(f"--recipe {copy}" for content, copy in own.items() if content not in given)
            raise InputError(
                f"This model needs its own recipe, and nestfold runs no code that you did not name. "
                f"If you trust it, add {wanted}"
            )
        return [fit.runnable_recipe(place, files) for fit, place in placed]

    def _index(self) -> dict[str, Any]:
        fits = [vars(fit) | {"recipe": str(fit.recipe)} for fit in self.fits]
        index = {name: value for name, value in vars(self).items() if name not in ("fits", "terms")}
        index["decision"] = self.decision and self.decision.stored()
        if not self.terms:
            return fits[0] | index
        members = [fit | {"term": asdict(term)} for fit, term in zip(fits, self.terms, strict=True)]
        return {"method": self.method, "recipe": "ensemble", "members": members} | index


def require_empty(folder: Path) -> None:
    if folder.is_dir() and not all(SCRATCH_NAME.fullmatch(entry.name) for entry in folder.iterdir()):
        raise InputError(f"{folder} is not empty, and a model is never written over anything. Choose another --out.")
    OwnedFolder.for_new_files(folder).claim()
