"""run.json: what ran in a run folder, and how far it got. docs/run-folder.md describes each key."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from pydantic import BaseModel, ValidationError

from data_prep.audit.findings import Finding
from data_prep.settings import Kind
from orchestrator.storage.run_folder import FORMAT_VERSION, STATE_FILE
from orchestrator.storage.versioned_json import DamagedFile, read_versioned, write_versioned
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
    size: int
    own_folds: bool
    data_hash: str
    audit: list[Finding]
    precision: Precision | None
    found_precision: Precision | None = None
    device: str = ""
    versions: dict[str, str] = {}

    @classmethod
    def read(cls, run: Path) -> Self:
        content = read_versioned(run / STATE_FILE, "run folder", FORMAT_VERSION)
        try:
            return cls.model_validate(content, context={"folder": run})
        except ValidationError:
            raise DamagedFile(run / STATE_FILE) from None

    def as_incomplete(self) -> Self:
        return self.model_copy(update={"complete": False})

    def has_inputs_of(self, other: "RunState") -> bool:
        return (self.study, self.data_hash, self.recipe_files) == (other.study, other.data_hash, other.recipe_files)

    def write(self, run: Path) -> None:
        write_versioned(run / STATE_FILE, FORMAT_VERSION, self.model_dump(mode="json"))


@dataclass
class Provenance:
    """What a run folder's fits have run with. A resumed run may have used several devices or versions."""

    device: str = ""
    versions: dict[str, str] = field(default_factory=dict)
    found_precision: Precision | None = None  # a run keeps the one that it began with, as every key holds it

    @classmethod
    def of(cls, state: RunState | None) -> Self:
        return cls(state.device, state.versions, state.found_precision) if state else cls()
