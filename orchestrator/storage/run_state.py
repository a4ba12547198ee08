"""run.json: what ran in a run folder, and how far it got. docs/run-folder.md describes each key."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ValidationError, computed_field

from data_prep.audit.findings import Finding
from data_prep.owned_folder import OwnedFolder
from data_prep.settings import Kind, Preprocessing, Size
from orchestrator.hashing import digest
from orchestrator.storage.migrations import run_from_format_1
from orchestrator.storage.run_folder import FORMAT_VERSION, STATE_FILE
from orchestrator.storage.versioned_json import DamagedFile, read_versioned, write_versioned
from orchestrator.study.named_files import with_texts
from orchestrator.study.schema import Study
from trainables.devices.description import Precision


class RunState(BaseModel, frozen=True):
    complete: bool
    fits_done: int
    fits_planned: int
    fits_failed: int
    seconds_left: float | None
    study: Study  # as it ran, with every default filled in. Reading it opens none of the files that it names
    recipe_files: dict[str, str]  # by method, the copy's path within the folder
    classes: list[str]
    positive: str | None
    kind: Kind
    size: Size
    preprocessing: Preprocessing
    own_folds: bool
    data_hash: str
    audit: list[Finding]
    precision: Precision | None
    found_precision: Precision | None = None
    device: str = ""
    versions: dict[str, str] = {}
    descriptions: dict[str, list[str]] = {}  # by method, what its recipe says of itself
    exclusions: dict[str, int] = {}  # the `samples` that `exclude` left out, and the `patients` left out wholly
    input_files: dict[str, str] = {}  # the copies' paths within the folder, by the name that the study gives each file
    code: dict[str, str] | None = None  # what every fit's key holds of the installed code; none in format 1
    folds_hash: str = ""
    seen: list[str] = []  # the designs whose outer scores were seen here before

    @classmethod
    def read(cls, run: Path) -> Self:
        version, content = read_versioned(run / STATE_FILE, "run folder", FORMAT_VERSION)
        try:
            return cls.model_validate(run_from_format_1(content) if version == 1 else content, context={"folder": run})
        except (ValidationError, LookupError, TypeError, AttributeError):
            raise DamagedFile(run / STATE_FILE) from None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def versions_seen(self) -> int:
        """How many versions of the study have had their outer scores seen, once this one's are."""
        return len({*self.seen, self.design})

    @property
    def design(self) -> str:
        """A hash of what the user chose that decides the outer scores. Files count by content, not by place."""
        study = self.study.model_dump(mode="json", exclude={"data", "resources", "report", "note"})
        for name, copy in self.recipe_files.items():
            study["methods"][name]["recipe"] = [Path(copy).parent.name, self.study.methods[name].recipe.name]
        return digest(self._by_content(study), self.data_hash, self.folds_hash, self.positive)[:16]

    def has_inputs_of(self, other: "RunState") -> bool:
        """Whether the two lead to the same report."""
        return self._inputs() == other._inputs()

    def _inputs(self) -> tuple[object, ...]:
        report = self._by_content(self.study.report.model_dump(mode="json"))
        return self.design, report, self.study.note, self.study.data.near_copies

    def _by_content(self, section: dict[str, Any]) -> Any:
        copies = {written: Path(name).parent.name for written, name in self.input_files.items()}
        return with_texts(section, lambda text: copies.get(text, text))

    def as_incomplete(self) -> Self:
        return self.model_copy(update={"complete": False})

    def write(self, files: OwnedFolder) -> None:
        write_versioned(files, STATE_FILE, FORMAT_VERSION, self.model_dump(mode="json"))


@dataclass
class Provenance:
    """What a run folder's fits have run with. A resumed run may have used several devices."""

    device: str = ""
    versions: dict[str, str] = field(default_factory=dict)
    found_precision: Precision | None = None  # a run keeps the one that it began with, as every key holds it
    code: dict[str, str] | None = None
    input_files: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, state: RunState | None) -> Self:
        if state is None:
            return cls()
        return cls(state.device, state.versions, state.found_precision, state.code, dict(state.input_files))
