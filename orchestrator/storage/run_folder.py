"""A run folder's lock, and how far its run has come. Light on imports, for `status`."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, fields
from pathlib import Path

from filelock import FileLock, Timeout

from data_prep.errors import InputError
from data_prep.files import whole_file
from orchestrator.progress import MethodProgress, Progress
from orchestrator.storage import tables
from orchestrator.storage.versioned_json import DamagedFile, read_versioned

FORMAT_VERSION = 1
STATE_FILE = "run.json"
OUR_NAMES = ("prepared", "fits", "snapshots", "recipes", "tables", "figures", "report.html", STATE_FILE)


@dataclass(frozen=True)
class FitCounts:
    """The part of run.json that says how far a run got. `RunState` is the whole of it."""

    complete: bool
    fits_done: int
    fits_planned: int
    fits_failed: int


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path.resolve()
        self.prepared = self.path / "prepared"
        self._state_file = self.path / STATE_FILE
        self._lock_file = self.path / ".nestfold" / "lock"
        self._progress_file = self.path / ".nestfold" / "progress.json"

    def counts(self) -> FitCounts:
        state = read_versioned(self._state_file, "run folder", FORMAT_VERSION)
        try:
            return FitCounts(**{field.name: state[field.name] for field in fields(FitCounts)})
        except KeyError:
            raise DamagedFile(self._state_file) from None

    def write_progress(self, progress: Progress) -> None:
        # It is only for watching, so a full disk is left for a fit's record to report.
        with suppress(OSError), whole_file(self._progress_file) as file:
            file.write_text(json.dumps(asdict(progress)), encoding="utf-8")

    def progress(self) -> Progress:
        try:
            saved = json.loads(self._progress_file.read_text(encoding="utf-8"))
        except FileNotFoundError:
            return Progress()
        return Progress(**{**saved, "methods": [MethodProgress(**method) for method in saved["methods"]]})

    @property
    def has_state(self) -> bool:
        return self._state_file.exists()

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Make the folder ours. The system frees the lock when its holder dies, however that happens."""
        self._refuse_strangers_files()
        self._lock_file.parent.mkdir(parents=True, exist_ok=True)
        try:
            held = FileLock(self._lock_file).acquire(timeout=1)  # long enough for a `status` to let go
        except Timeout:
            raise InputError(f"Another nestfold is already running in {self.path}. Wait for it, or stop it.") from None
        with held:
            self._progress_file.unlink(missing_ok=True)
            try:
                yield
            finally:
                self._progress_file.unlink(missing_ok=True)

    @property
    def running(self) -> bool:
        if not self._lock_file.parent.exists():
            return False
        try:
            with FileLock(self._lock_file, timeout=0):
                return False
        except OSError as error:  # a folder that we may only read has no run of ours
            return isinstance(error, Timeout)

    def _refuse_strangers_files(self) -> None:
        if self.path.is_file():
            raise InputError(f"{self.path} is a file, and --out needs a folder.")
        if self._lock_file.parent.exists() or (self.has_state and self.counts()):
            return
        names = [*OUR_NAMES, *(tables.table_file(self.path, name).name for name in tables.COLUMNS)]
        if taken := [name for name in names if (self.path / name).exists()]:
            raise InputError(f"{self.path} is not a run folder, and a run would overwrite its {', '.join(taken)}.")
